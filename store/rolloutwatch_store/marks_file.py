"""Keeps marks in one JSON file, which the servers and the commands of a machine share."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from rolloutwatch_core.query.marks import MOST_MARKS, VERSION, Mark, by_run, merged
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_store.places import cache_folder
from rolloutwatch_store.state_files import replace_durably, share_an_input


class MarksUnusable(Exception):
    """The message names the file, and says why."""


class _Entry(msgspec.Struct, frozen=True):
    inputs: list[str]
    mark: Mark


class _Version(msgspec.Struct):
    version: int


class _Document(_Version):
    marks: list[_Entry]


class MarksFile:
    """`inputs` are the resolved paths, or the topic, that are read. A mark holds wherever one of its inputs is read.

    So runs of one name in two folders stay apart. No inputs stand for any.
    """

    def __init__(self, path: Path, inputs: Sequence[str]) -> None:
        self.path, self._inputs = path, list(inputs)
        self._read: tuple[object, list[Mark]] = None, []

    @classmethod
    def of(cls, data_dir: Path | None, source: Iterable[Path] | str) -> "MarksFile":
        """No reader takes the file's suffix for rollouts, so it may lie inside a watched folder."""
        folder = data_dir / ".rolloutwatch-marks" if data_dir else cache_folder()
        inputs = [source] if isinstance(source, str) else [] if data_dir else [str(one.resolve()) for one in source]
        return cls(folder / "marks.state", inputs)

    def read(self) -> list[Mark]:
        """It is the same list for as long as the file has not changed."""
        try:
            stat = self.path.stat()
        except OSError:
            return []
        if self._read[0] != (stamp := (stat.st_ino, stat.st_mtime_ns, stat.st_size)):
            self._read = stamp, list(merged(one.mark for one in self._entries() if self._is_ours(one)).values())
        return self._read[1]

    def add(self, marks: Iterable[Mark]) -> None:
        """Returns once they are durable. A file that cannot be understood is never overwritten."""
        try:
            import fcntl
        except ImportError:
            raise MarksUnusable(f"only Linux or macOS can lock {self.path}, so give --url of a server") from None
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.path.with_name(f".{self.path.name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                entries = self._with(self._entries(), marks)
                replace_durably(self.path, msgspec.json.encode(_Document(VERSION, entries)))
        except OSError as error:
            raise MarksUnusable(f"cannot write {self.path}: {error.strerror}") from None

    def _with(self, entries: list[_Entry], marks: Iterable[Mark]) -> list[_Entry]:
        ours = {one.mark.key: one for one in entries if self._is_ours(one)}
        for key, mark in merged([*(one.mark for one in ours.values()), *marks]).items():
            if key not in ours or ours[key].mark != mark:
                ours[key] = _Entry(self._inputs, mark)
        others = [one for one in entries if not self._is_ours(one)]
        return sorted([*others, *ours.values()], key=lambda one: one.mark.at)[-MOST_MARKS:]

    def _entries(self) -> list[_Entry]:
        try:
            content = self.path.read_bytes()
            if msgspec.json.decode(content, type=_Version).version > VERSION:
                raise MarksUnusable(f"a newer rolloutwatch wrote {self.path}")
            return msgspec.json.decode(content, type=_Document).marks
        except FileNotFoundError:
            return []
        except OSError as error:
            raise MarksUnusable(f"cannot read {self.path}: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeError):
            raise MarksUnusable(f"{self.path} holds something else than marks; move it away") from None

    def _is_ours(self, entry: _Entry) -> bool:
        return not (entry.inputs and self._inputs) or share_an_input(entry.inputs, self._inputs)


def give_marks(monitor: Monitor, paths: Sequence[Path], data_dir: Path | None = None) -> str | None:
    """For files that are read once: the marks that `serve` would show for them. Returns why they are left out."""
    folder = data_dir or os.environ.get("ROLLOUTWATCH_DATA_DIR")
    try:
        monitor.marks = by_run(MarksFile.of(Path(folder) if folder else None, paths).read())
    except MarksUnusable as error:
        return f"acknowledgements and notes are left out: {error}"
    monitor.marks_read_at = time.time()
    return None
