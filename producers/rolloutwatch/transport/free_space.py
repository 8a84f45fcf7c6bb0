"""The floor of free space that our files leave on a trainer's disk, for its checkpoints."""

import shutil
import time
from pathlib import Path

_USUAL_FLOOR_BYTES = 2 * 2**30
_SHARE_OF_A_SMALL_DISK = 0.25
_WRITERS = 64
"""So many may share the disk, and each use up what it last saw, without reaching the floor together."""
_LOOK_EVERY_SECONDS = 1.0


class FreeSpace:
    """A `floor` of None is the default: 2 GiB, or a quarter of a smaller disk."""

    def __init__(self, directory: Path, floor: int | None) -> None:
        self._directory, self._floor = directory, floor
        self._allowance = 0.0
        self._next_look = 0.0

    def take(self, size: int) -> None:
        """Call it before writing so many bytes. Raises OSError if they would reach under the floor."""
        if size > self._allowance or time.monotonic() >= self._next_look:
            self._allowance = 0
            if (usage := self._usage()) is None:
                return
            total, free = usage
            floor = min(_USUAL_FLOOR_BYTES, total * _SHARE_OF_A_SMALL_DISK) if self._floor is None else self._floor
            if floor and free - size < floor:
                raise OSError(f"its last {floor / 2**20:,.0f} MiB are left free (ROLLOUTWATCH_FREE_BYTES)")
            self._allowance, self._next_look = (free - floor) / _WRITERS, time.monotonic() + _LOOK_EVERY_SECONDS
        self._allowance -= size

    def _usage(self) -> tuple[int, int] | None:
        """None where the file system does not say. The folder may be still to make."""
        for folder in self._directory, *self._directory.parents:
            try:
                total, _, free = shutil.disk_usage(folder)
            except OSError:
                continue
            return (total, free) if total else None
        return None
