"""Many batches as one set of numpy columns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rolloutwatch_core.formats.batch import EXTRA_LAYOUT, LABELS, MEASURES, ROW_LAYOUT, Batch, Column, Undecodable
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.sample import ADDED_FIELDS, TABLE

Array = NDArray[Any]

ROW_TYPE = np.dtype([(name, "<" + code) for name, code in ROW_LAYOUT])
EXTRA_TYPE = np.dtype([(name, "<" + code) for name, code in EXTRA_LAYOUT])
ENTRY_TYPES = {
    field: np.dtype([("row", "<u2"), ("name", "<u2"), ("numbers", "<f8", (TABLE[field].numbers,))])
    for field in ("extras", *ADDED_FIELDS)
}
_NO_COLUMN = Column(b"")
_FLAGS = ("deferred", "dropped", "repetitive", "invalid", "fingerprint")


@dataclass
class Label:
    """A column of names: `names[codes[row]]`, where `names` holds just those in use, as they first appear."""

    names: list[str]
    codes: Array

    @classmethod
    def of(cls, table: list[str], indices: Array) -> "Label":
        first_use = np.full(len(table), len(indices))
        np.minimum.at(first_use, indices, np.arange(len(indices)))
        used = np.flatnonzero(first_use < len(indices))
        used = used[first_use[used].argsort()]
        codes = np.empty(len(table), np.int64)
        codes[used] = np.arange(len(used))
        return cls([table[index] for index in used.tolist()], codes[indices])

    @classmethod
    def interned(cls, table: list[str], indices: Array) -> "Label":
        """As `of`, for a table that may repeat names."""
        distinct, places = _intern(table)
        return cls.of(distinct, places[indices])

    def renamed(self, names: list[str]) -> "Label":
        """With `names` in place of the present ones. Those that coincide become one."""
        if names == self.names:
            return self
        table, indices = _intern(names)
        return Label(table, indices[self.codes])

    def is_set(self) -> Array:
        is_set: Array = self.codes != (self.names.index("") if "" in self.names else -1)
        return is_set

    def at(self, rows: Array) -> list[str]:
        return [self.names[code] for code in self.codes[rows].tolist()]


@dataclass
class Entries:
    """The values of a field that is not in the fixed row. Each part has an element for each value."""

    rows: Array
    """Whose value it is."""
    names: Label
    """The extra, tool, tag or timing. Empty for a field that has one value to a sample."""
    numbers: Array
    """Of two dimensions. A tool has its calls, errors and seconds, with NaN for "not sent"."""
    texts: Sequence[str]
    """Empty unless the field is text."""

    def take(self, places: Array) -> "Entries":
        texts = [self.texts[place] for place in places.tolist()] if self.texts else []
        return Entries(
            self.rows[places], Label(self.names.names, self.names.codes[places]), self.numbers[places], texts
        )

    def in_order(self) -> "Entries":
        """By row, which our own batches already are."""
        return self.take(self.rows.argsort(kind="stable")) if (self.rows[1:] < self.rows[:-1]).any() else self

    def combined(self) -> "Entries":
        """With one entry for each name of a sample: numbers are summed, and the first text stands."""
        keys = self.rows * len(self.names.names) + self.names.codes
        _, firsts, owners = np.unique(keys, return_index=True, return_inverse=True)
        combined = self.take(firsts)
        for sums, numbers in zip(combined.numbers.T, self.numbers.T, strict=True):
            total = np.minimum(np.bincount(owners, np.nan_to_num(numbers)), limits.MAX_COUNT)
            sums[:] = np.where(np.bincount(owners, ~np.isnan(numbers)) > 0, total, np.nan)
        return combined


@dataclass
class Columns:
    """Samples, in the order of their batches."""

    values: dict[str, Array]
    labels: dict[str, Label]
    ids: Sequence[str]
    errors: Sequence[str]
    entries: dict[str, Entries]
    """By field, for the extras and the added fields that any of these samples sent."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> Array:
        return self.values[name]

    def texts(self, field: str) -> Label:
        """A text field such as `task`, with a code for every sample. The empty name is "not sent"."""
        entries = self.entries.get(field)
        table, indices = _intern(["", *entries.texts] if entries else [""])
        codes = np.zeros(len(self), np.int64)
        if entries:
            codes[entries.rows] = indices[1:]
        return Label.of(table, codes)

    @classmethod
    def of(cls, batches: Sequence[Batch]) -> "Columns":
        """Raises `Undecodable` if any batch holds a value out of range."""
        rows = np.frombuffer(b"".join([batch.rows for batch in batches]), ROW_TYPE)
        row_counts = np.array([len(batch.ids) for batch in batches], np.int64)
        name_counts = np.array([len(batch.names) for batch in batches], np.int64)
        table, interned = _intern(list(chain.from_iterable([batch.names for batch in batches])))
        name_of_row = _Locator(name_counts, row_counts)
        columns = cls(
            values={name: rows[name].copy() for name in ("step", *MEASURES, *_FLAGS)},
            labels={label: Label.of(table, interned[name_of_row(rows[label])]) for label in LABELS},
            ids=list(chain.from_iterable([batch.ids for batch in batches])),
            errors=list(chain.from_iterable([batch.errors for batch in batches])),
            entries={},
        )
        for name, (low, high) in {"step": (0, limits.MAX_STEP), **MEASURES}.items():
            if ((columns[name] < low) | (columns[name] > high)).any():
                raise Undecodable(f"damaged batch: {name} is out of range")

        sent = set(chain(["extras"], *[batch.added.columns for batch in batches]))
        for field in filter(sent.__contains__, ENTRY_TYPES):
            packed, counts, texts = _joined(field, batches)
            if len(packed):
                owners = _Locator(row_counts, counts)(packed["row"])
                names = Label.of(table, interned[_Locator(name_counts, counts)(packed["name"])])
                columns.entries[field] = Entries(owners, names, packed["numbers"].copy(), texts).in_order()
        return columns


def column_of(batch: Batch, field: str) -> Column:
    return Column(batch.extras) if field == "extras" else batch.added.columns.get(field, _NO_COLUMN)


def _joined(field: str, batches: Sequence[Batch]) -> tuple[Array, Array, list[str]]:
    """A field's entries in all the batches, how many each batch has, and their texts."""
    entry_type, width, (low, high) = ENTRY_TYPES[field], TABLE[field].numbers, TABLE[field].bounds
    parts = [column_of(batch, field) for batch in batches]
    counts, remainders = np.divmod(np.array([len(part.entries) for part in parts], np.int64), entry_type.itemsize)
    if remainders.any() or (not width and counts.tolist() != [len(part.texts) for part in parts]):
        raise Undecodable("damaged batch: its columns differ in length")
    packed = np.frombuffer(b"".join([part.entries for part in parts]), entry_type)
    numbers = packed["numbers"]
    if ((numbers < low) | (numbers > high)).any() or (width == 1 and np.isnan(numbers).any()):
        raise Undecodable(f"damaged batch: {'an extra' if field == 'extras' else field} is out of range")
    return packed, counts, [] if width else list(chain.from_iterable([part.texts for part in parts]))


class _Locator:
    """Turns indices into each batch's own list into indices into those lists joined."""

    def __init__(self, list_sizes: Array, indices_per_batch: Array) -> None:
        self._sizes = np.repeat(list_sizes, indices_per_batch)
        self._offsets = np.repeat(np.cumsum(list_sizes) - list_sizes, indices_per_batch)

    def __call__(self, indices: Array) -> Array:
        if (indices >= self._sizes).any():
            raise Undecodable("damaged batch: an index is out of range")
        located: Array = indices + self._offsets
        return located


def _intern(names: list[str]) -> tuple[list[str], Array]:
    position: defaultdict[str, int] = defaultdict(count().__next__)
    indices = np.fromiter(map(position.__getitem__, names), np.int64, len(names))
    return list(position), indices
