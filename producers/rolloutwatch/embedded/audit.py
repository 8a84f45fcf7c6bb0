"""Notices a change in the part of a growing file that has been read, such as a step that was graded again."""

from collections.abc import Generator
from typing import NamedTuple

from crc32c import crc32c

_BLOCK_BYTES = 4 * 2**20
_BYTES_PER_SECOND = 20 * 2**20


class Checksum(NamedTuple):
    """Of a file's first bytes."""

    size: int = 0
    value: int = 0

    def extended(self, path: str, size: int) -> "Checksum":
        """It stops short where the file does. Raises OSError."""
        done, value = self
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(done)
            while done < size and (block := file.read(min(size - done, _BLOCK_BYTES))):
                done, value = done + len(block), crc32c(block, value)
        return Checksum(done, value)

    def still_holds(self, path: str) -> Generator[None, None, bool]:
        """Yields wherever other files may have a turn. Raises OSError."""
        found = Checksum()
        for start in range(0, self.size, _BLOCK_BYTES):
            if start:
                yield
            found = found.extended(path, min(start + _BLOCK_BYTES, self.size))
        return found == self


class Audits:
    """Reading a large file whole at every append would cost too much, so such files take turns at a fixed rate."""

    def __init__(self) -> None:
        self._free_at = 0.0

    def book(self, size: int, now: float) -> float:
        """When a file of this size may next be checked."""
        if size <= _BLOCK_BYTES:
            return 0.0
        self._free_at = max(self._free_at, now) + size / _BYTES_PER_SECOND
        return self._free_at
