"""The rows of the part of a log that was counted while the store kept none."""

from collections.abc import Iterator
from pathlib import Path

from rolloutwatch.embedded.next_fold import NextFold
from rolloutwatch.readers.file_reader import FileReader
from rolloutwatch.readers.selection import Selection
from rolloutwatch_core.formats.batch import Batch
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition


def missing_rows(
    path: Path, selection: Selection, partition: Partition, between: tuple[bytes, bytes], written: float
) -> Iterator[tuple[list[Batch], bytes | None]]:
    """Takes two bookmarks, of which the first may be empty. Yields rows, with the bookmark from which more are missing.

    The log has been counted, so `partition` is one whose summaries nobody keeps. Raises `Unreadable` or OSError.
    """
    reader, end = (FileReader(path, lambda _: None, selection) for _ in between)
    end.resume(between[1])
    if between[0]:
        reader.resume(between[0])

    def rows_of(fold: NextFold) -> list[Batch]:
        partition.add(Arrival(batch, written) for batch in fold.batches)
        partition.take_changes()
        partition.release_steps(0)
        return partition.take_rows()

    fold = NextFold()
    for batch in reader.batches(final=False):
        if reader.bytes_read > end.bytes_read:
            break
        fold.add(batch, is_new_run=False)
        if fold.is_full:
            yield rows_of(fold), reader.bookmark()
            fold = NextFold()
    yield rows_of(fold), None
