"""Finds the dumps that only repeat another, such as a backup beside a file or a copy of a run's folder."""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from rolloutwatch.files.base import Unreadable
from rolloutwatch.files.dump_folders import shard_of
from rolloutwatch.files.opening import open_text
from rolloutwatch.readers.likeness import prints_of
from rolloutwatch_core.formats.batch import Batch

_MOST_COMPARED = 16
_BLOCK_BYTES = 2**20


class Copies:
    """Only files with the same first sample are compared. Of two that agree, the longer one counts."""

    def __init__(self) -> None:
        self.due: set[str] = set()
        """The files to read again, since they may have become copies or ceased to be."""
        self._counted: dict[bytes, list[str]] = {}
        self._copies: dict[bytes, list[str]] = {}

    def add(self, path: str, first: bytes, is_copy: bool) -> None:
        (self._copies if is_copy else self._counted).setdefault(first, []).append(path)

    def remove(self, path: str, first: bytes) -> None:
        self.due.discard(path)
        for files in self._counted, self._copies:
            if path in files.get(first, ()):
                files[first].remove(path)
                if not files[first]:
                    del files[first]
                if files is self._counted:
                    self.due.update(self._copies.get(first, ()))

    def place(self, path: str, batch: Batch) -> tuple[bytes, str | None]:
        """Takes a file's first samples. Returns the mark to keep for `add`, and the file that it repeats, if any."""
        prints, original = prints_of(batch), None
        first = blake2b(
            ascii([batch.run, shard_of(Path(path)), int(prints.results[0])]).encode(), digest_size=8
        ).digest()
        rivals = self._counted.get(first, [])[-_MOST_COMPARED:]
        for rival in rivals if rivals and prints.are_distinctive else ():
            if (shorter := _beginning_of_the_other(path, rival)) == path:
                original = rival
                break
            if shorter == rival:
                self.due.add(rival)
        self.add(path, first, is_copy=original is not None)
        return first, original


def _beginning_of_the_other(left: str, right: str) -> str | None:
    """The file whose whole text begins the other's. Of two equal files, it is `left`."""
    with suppress(Unreadable, OSError), open_text(Path(left)) as one, open_text(Path(right)) as other:
        while (ours := one.stream.read(_BLOCK_BYTES)) == (theirs := other.stream.read(_BLOCK_BYTES)) and ours:
            if one.allowance:
                one.allowance.check(one.stream.tell())
        return left if theirs.startswith(ours) else right if ours.startswith(theirs) else None
    return None
