"""Counts over a whole run, and over its recent window."""

from collections import Counter

import msgspec
import numpy as np
from msgspec.structs import astuple

from rolloutwatch_core.aggregate.bins import Bins, dense
from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.aggregate.fold import Fold
from rolloutwatch_core.aggregate.stats import merge_maps

WINDOW_BUCKETS = 30
_EXACT_TURNS = 1000


class Totals(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Of one split. Every field is a count, or counts by name, so none ever falls."""

    samples: int = 0
    missing: int = 0
    deferred: int = 0
    empty: int = 0
    dropped: int = 0
    response_tokens: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    turn_total: int = 0
    turns: dict[int, int] = {}
    """Exact up to 1,000 turns, then rounded up to two significant digits, which bounds its size."""
    stop_reasons: dict[str, int] = {}
    errors: dict[str, int] = {}

    def __add__(self, other: "Totals") -> "Totals":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Totals(*[merge_maps(left, right) if type(left) is dict else left + right for left, right in pairs])  # type: ignore[arg-type]


def totals_by_bucket(fold: Fold, buckets: Array) -> dict[int, dict[tuple[str, int], Totals]]:
    """By run, and then by split and the bucket that `buckets` gives each sample."""
    columns, split = fold.columns, fold.labels["split"]
    bins = Bins(fold.runs, split.codes, dense(buckets))
    reasons: list[Counter[str]] = [Counter() for _ in range(bins.size)]
    errors: list[Counter[str]] = [Counter() for _ in range(bins.size)]
    endings = Bins(bins.index, fold.stop_reason.codes, fold.labels["error_type"].codes)
    for owner, reason, error_type, count in zip(
        bins.index[endings.rows].tolist(),
        fold.stop_reason.at(endings.rows),
        fold.labels["error_type"].at(endings.rows),
        endings.count(),
        strict=True,
    ):
        reasons[owner][reason] += count
        if error_type:
            errors[owner][error_type] += count
    sums = (columns["response_tokens"], columns["tool_calls"], columns["tool_errors"], fold.turns)
    totals = map(
        Totals,
        bins.count(),
        *map(bins.count, (fold.missing, fold.deferred, fold.empty, columns["dropped"] > 0)),
        *(map(int, bins.sum(values)) for values in sums),
        bins.histograms(_coarse(fold.turns)),
        map(dict, reasons),
        map(dict, errors),
    )
    by_run: dict[int, dict[tuple[str, int], Totals]] = {}
    keys = fold.runs[bins.rows].tolist(), split.at(bins.rows), buckets[bins.rows].tolist()
    for run, name, bucket, part in zip(*keys, totals, strict=True):
        by_run.setdefault(run, {})[name, bucket] = part
    return by_run


def _coarse(turns: Array) -> Array:
    if not (turns > _EXACT_TURNS).any():
        return turns
    unit = 10 ** (np.floor(np.log10(np.maximum(turns, 1))) - 1)
    return np.where(turns > _EXACT_TURNS, np.ceil(turns / unit) * unit, turns)
