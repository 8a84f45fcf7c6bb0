"""Makes batches out of other batches: some of one's samples, or many as a few large ones."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from rolloutwatch_core.aggregate.columns import ENTRY_TYPES, ROW_TYPE, Array, Columns, Label, column_of
from rolloutwatch_core.formats.batch import Added, Batch, Column, packed_size

_MOST_ROWS = 4096
_MOST_NAMES = 2**16


def select_rows(batch: Batch, wanted: list[int]) -> Batch:
    """The batch with only these samples, in ascending order, and none of its events. Its columns must be sound."""
    columns = {}
    for field, entry_type in ENTRY_TYPES.items():
        column = column_of(batch, field)
        entries = np.frombuffer(column.entries, entry_type)
        is_wanted = np.isin(entries["row"], wanted)
        entries = entries[is_wanted]
        entries["row"] = np.searchsorted(wanted, entries["row"])
        if len(entries):
            columns[field] = Column(entries.tobytes(), list(compress(column.texts, is_wanted)))
    rows = np.frombuffer(batch.rows, ROW_TYPE)[wanted]
    ids, errors = [batch.ids[row] for row in wanted], [batch.errors[row] for row in wanted]
    return _batch(batch.run, rows, batch.names, ids, errors, columns)


def repack(run: str, columns: Columns, times: Array, rows: range, most_bytes: int) -> Iterator[Batch]:
    """Unnumbered batches of these rows with these times, each within `most_bytes` unless one sample exceeds it."""
    size, start = _MOST_ROWS, rows.start
    while start < rows.stop:
        end = min(start + size, rows.stop)
        batch = _repack_stretch(run, columns, times, start, end)
        if end - start > 1 and (len(batch.names) > _MOST_NAMES or packed_size(batch) > most_bytes):
            size = (end - start) // 2
        else:
            yield batch
            start, size = end, min(size + size // 8 + 1, _MOST_ROWS)


def _repack_stretch(run: str, columns: Columns, times: Array, start: int, end: int) -> Batch:
    names: dict[str, int] = {}

    def indices(label: Label, part: slice) -> Array:
        if len(label.names) == 1:
            return np.array(names.setdefault(label.names[0], len(names)))
        codes = label.codes[part]
        [used] = np.bincount(codes).nonzero()
        places = np.zeros(len(label.names), np.int64)
        places[used] = [names.setdefault(label.names[code], len(names)) for code in used.tolist()]
        return places.take(codes)

    rows = np.empty(end - start, ROW_TYPE)
    for name, values in (columns.values | {"time": times}).items():
        rows[name] = values[start:end]
    for name, label in columns.labels.items():
        rows[name] = indices(label, slice(start, end))
    named = {}
    for field, entries in columns.entries.items():
        first, last = np.searchsorted(entries.rows, (start, end)).tolist()
        if first < last:
            packed = np.empty(last - first, ENTRY_TYPES[field])
            packed["row"], packed["numbers"] = entries.rows[first:last] - start, entries.numbers[first:last]
            packed["name"] = indices(entries.names, slice(first, last))
            named[field] = Column(packed.tobytes(), list(entries.texts[first:last]))
    return _batch(run, rows, list(names), list(columns.ids[start:end]), list(columns.errors[start:end]), named)


def _batch(
    run: str, rows: Array, names: list[str], ids: list[str], errors: list[str], columns: dict[str, Column]
) -> Batch:
    extras = columns.pop("extras", Column(b"")).entries
    return Batch(run, rows=rows.tobytes(), names=names, ids=ids, errors=errors, extras=extras, added=Added(columns))
