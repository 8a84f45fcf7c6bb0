"""Where batches wait on disk while Kafka is away."""

import threading
from contextlib import suppress
from pathlib import Path

from rolloutwatch.settings import Destination
from rolloutwatch.transport import local_log
from rolloutwatch.transport.free_space import FreeSpace

_FILE_BYTES = 2**20
_RESERVE_BYTES = 4096
"""Kept free for the last words of a worker that exits with a full spool: the count of what it lost."""


class SpoolFull(OSError):
    pass


class PartitionPin:
    """The partition count that a producer's batches were first sent with.

    Only the partition that saw a batch knows it again, so a resend must go there even if the topic has since grown.
    """

    def __init__(self, directory: Path, producer: str) -> None:
        self._path = directory / f"{producer}.partitions"

    def read(self) -> int | None:
        with suppress(OSError, ValueError):
            return max(int(self._path.read_bytes().split()[0]), 1) if self._path.stat().st_size else None
        return None

    def write(self, partitions: int, mode: int) -> None:
        if self.read() is None:
            with suppress(OSError), local_log.open_private(self._path, mode) as file:
                file.write(b"%d\n" % partitions)

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()


class Spool:
    """One producer's files, bounded in size. The sender appends; the courier takes the oldest and removes it."""

    def __init__(self, destination: Destination, producer: str) -> None:
        self.directory = destination.directory / "spool"
        self._destination = destination
        self._producer = producer
        self._pin = PartitionPin(self.directory, producer)
        self._free = FreeSpace(self.directory, destination.free_bytes)
        self._partitions: int | None = None
        self._sizes: dict[Path, int] = {}
        self._first_serials: dict[Path, int] = {}
        self._current: Path | None = None
        self._files_made = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        """In files."""
        return len(self._sizes)

    def holds(self, up_to: int) -> bool:
        """Whether it has any of the batches up to that number."""
        return min(self._first_serials.copy().values(), default=up_to + 1) <= up_to

    def pin(self, partitions: int) -> int:
        """The partition count to send with: the first that this producer saw, unless the topic is now smaller."""
        with self._lock:
            self._partitions = min(self._partitions or partitions, partitions)
            self._write_pin()
            return self._partitions

    def append(self, record: bytes, serial: int, *, last_words: bool = False) -> None:
        """Raises OSError, which is `SpoolFull` at the size limit."""
        with self._lock:
            path = self._current
            if path is None or self._sizes[path] >= _FILE_BYTES:
                path = self.directory / f"{self._producer}-{self._files_made:06d}{local_log.SUFFIX}"
            size = local_log.framed_size(record) + (path not in self._sizes) * len(local_log.HEADER)
            if (
                sum(self._sizes.values()) + size + (64 if last_words else _RESERVE_BYTES)
                > self._destination.spool_bytes
            ):
                raise SpoolFull(f"the spool has reached its {self._destination.spool_bytes} bytes")
            if not last_words:
                self._free.take(size)
            local_log.append(path, [record], self._destination.file_mode)
            is_new, self._current = path not in self._sizes, path
            self._sizes[path] = self._sizes.get(path, 0) + size
            if is_new:
                self._first_serials[path] = serial
                self._files_made += 1
                self._write_pin()

    def seal_oldest(self) -> Path | None:
        """A file that nothing more will be written to."""
        with self._lock:
            oldest = next(iter(self._sizes), None)
            if oldest == self._current:
                self._current = None
            return oldest

    def remove(self, path: Path) -> None:
        with self._lock:
            del self._sizes[path], self._first_serials[path]
            with suppress(OSError):
                path.unlink()
            if not self._sizes:
                self._pin.remove()

    def _write_pin(self) -> None:
        if self._sizes and self._partitions:
            self._pin.write(self._partitions, self._destination.file_mode)
