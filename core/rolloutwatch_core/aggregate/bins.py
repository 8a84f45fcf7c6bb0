"""Group-by over numpy columns: each call reduces every bin at once."""

from itertools import pairwise
from typing import Any

import numpy as np

from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.aggregate.stats import SKETCH_FLOOR, SKETCH_GROWTH, ZERO_BIN, Sketch, Stats


def dense(values: Array) -> Array:
    """Small codes in the order of the values."""
    if values.dtype.kind == "i" and len(values) and np.ptp(values) < 4 * len(values):  # Counting beats sorting.
        offsets = values - values.min()
        codes: Array = (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]
        return codes
    return np.unique(values, return_inverse=True)[1]


def _tally(values: Array, bound: int) -> tuple[Array, Array]:
    """The distinct values, which are under `bound`, and how often each occurs."""
    if bound > 8 * len(values) + 4096:
        return np.unique(values, return_counts=True)
    counts = np.bincount(values)
    [distinct] = (counts > 0).nonzero()
    return distinct, counts[distinct]


class Bins:
    """Rows sorted into bins by some columns of small non-negative integers, in ascending order of those."""

    def __init__(self, *keys: Array) -> None:
        key = keys[0].astype(np.int64)
        for column in keys[1:]:
            if highest := int(column.max(initial=0)):
                key = key * (highest + 1) + column
        self.index = dense(key)
        """Each row's bin."""
        self.size = int(self.index.max(initial=-1)) + 1
        self.rows = np.empty(self.size, np.int64)
        """A row of each bin, to read its keys from."""
        self.rows[self.index] = np.arange(len(key))

    def firsts(self) -> Array:
        """Each bin's first row."""
        firsts = self.rows.copy()
        np.minimum.at(firsts, self.index, np.arange(len(self.index)))
        return firsts

    def count(self, where: Array | None = None) -> list[int]:
        counts: list[int] = np.bincount(self.index if where is None else self.index[where], None, self.size).tolist()
        return counts

    def sum(self, values: Array) -> list[float]:
        """NaN counts as 0."""
        sums: list[float] = np.bincount(self.index, np.where(np.isnan(values), 0, values), self.size).tolist()
        return sums

    def stats(self, values: Array) -> list[Stats]:
        """Of the values that are not NaN."""
        index, values = self._known(values)
        if not len(values):
            return [Stats()] * self.size
        count = np.bincount(index, None, self.size)
        total = np.bincount(index, values, self.size)
        squares = np.bincount(index, (values - (total / np.maximum(count, 1))[index]) ** 2, self.size)
        low = np.zeros(self.size)
        low[index] = values
        high = low.copy()
        np.minimum.at(low, index, values)
        np.maximum.at(high, index, values)
        return list(map(Stats, count.tolist(), total.tolist(), low.tolist(), high.tolist(), squares.tolist()))

    def histograms(self, values: Array) -> list[dict[int, int]]:
        """Of the whole numbers that are not NaN, in ascending order."""
        index, values = self._known(values)
        if not len(values):
            return [{}] * self.size
        whole = values.astype(np.int64)
        lowest = int(whole.min())
        width = int(whole.max()) - lowest + 1
        keys, counts = _tally(index * width + (whole - lowest), self.size * width)
        owners = keys // width
        parts = self.split(owners, (keys % width + lowest).tolist()), self.split(owners, counts.tolist())
        return list(map(dict, map(zip, *parts)))

    def sketches(self, values: Array) -> list[Sketch]:
        logarithms = np.ceil(np.log(np.maximum(values, SKETCH_FLOOR)) / np.log(SKETCH_GROWTH))
        indices = np.where(values < SKETCH_FLOOR, ZERO_BIN, logarithms)
        return list(map(Sketch, self.stats(values), self.histograms(indices)))

    def lowest(self, ranks: Array, kept: int | Array) -> Array:
        """The rows with each bin's `kept` lowest ranks, by bin and then by rank. Ranks are under 2**32."""
        order = ((self.index << 32) | ranks).argsort()
        index = self.index[order]
        place = np.arange(len(order)) - np.searchsorted(index, np.arange(self.size))[index]
        chosen: Array = order[place < (kept if isinstance(kept, int) else kept[index])]
        return chosen

    def highest(self, values: Array, ranks: Array, kept: int) -> Array:
        """The rows with each bin's `kept` highest values that are not NaN. Ties go to the lowest rank."""
        places = dense(np.where(np.isnan(values), np.inf, -values))
        threshold = np.zeros(self.size, np.int64)
        leaders = self.lowest(places, kept)
        np.maximum.at(threshold, self.index[leaders], places[leaders])
        contenders = np.flatnonzero((places <= threshold[self.index]) & ~np.isnan(values))
        order = contenders[np.lexsort((ranks[contenders], places[contenders], self.index[contenders]))]
        index = self.index[order]
        chosen: Array = order[np.arange(len(order)) - np.searchsorted(index, index) < kept]
        return chosen

    def split(self, owners: Array, items: Any) -> list[Any]:
        """A slice of `items` for each bin, given each item's bin in ascending order."""
        bounds = np.searchsorted(owners, np.arange(self.size + 1)).tolist()
        return [items[start:end] for start, end in pairwise(bounds)]

    def _known(self, values: Array) -> tuple[Array, Array]:
        known = ~np.isnan(values)
        return (self.index, values) if known.all() else (self.index[known], values[known])
