"""Folds the new batches of many runs at once, since numpy takes about as long for one sample as for a thousand."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from rolloutwatch_core.aggregate.bins import dense
from rolloutwatch_core.aggregate.columns import Columns
from rolloutwatch_core.aggregate.fold import Fold
from rolloutwatch_core.aggregate.names import cap_names
from rolloutwatch_core.aggregate.repacking import repack
from rolloutwatch_core.formats.batch import Batch, Undecodable
from rolloutwatch_core.state.attribution import IN_DOUBT, Arrival, Pieces
from rolloutwatch_core.state.late_scores import score_rows
from rolloutwatch_core.state.run_fold import Reject, RunFold, sound
from rolloutwatch_core.state.run_state import add_samples

_STEPS_PER_FOLD = 16_384
"""A summary takes kilobytes until it is packed, however few its samples are."""


class Share(NamedTuple):
    run: RunFold
    arrivals: list[Arrival]
    """None of them was counted before."""


def fold_runs(shares: list[Share], window_seconds: int, reject: Reject, rows_within: int | None) -> list[Batch]:
    """With `rows_within`, returns the samples that it counted, in batches of at most so many bytes."""
    parts = (part for some in _gathered(shares) for part in _as_columns(some, reject))
    return [batch for some, columns in parts for batch in _fold(some, columns, window_seconds, rows_within)]


def _gathered(shares: list[Share]) -> Iterator[list[Share]]:
    """As many runs at a time as cannot have too many steps."""
    some: list[Share] = []
    total = 0
    for share in shares:
        size = sum([len(arrival.batch.ids) for arrival in share.arrivals])
        if some and total + size > _STEPS_PER_FOLD:
            yield some
            some, total = [], 0
        some.append(share)
        total += size
    if some:
        yield some


def _as_columns(shares: list[Share], reject: Reject) -> Iterator[tuple[list[Share], Columns]]:
    """Without the damaged batches, and in parts where one run has too many steps."""
    try:
        columns = Columns.of([arrival.batch for share in shares for arrival in share.arrivals])
    except Undecodable:
        shares = [Share(run, list(sound(arrivals, reject))) for run, arrivals in shares]
        columns = Columns.of([arrival.batch for share in shares for arrival in share.arrivals])
    run, arrivals = shares[0]
    if len(arrivals) > 1 and len(columns) > _STEPS_PER_FOLD and dense(columns["step"]).max() > _STEPS_PER_FOLD:
        del columns
        for half in arrivals[: len(arrivals) // 2], arrivals[len(arrivals) // 2 :]:
            yield from _as_columns([Share(run, half)], reject)
    else:
        yield shares, columns


def _fold(shares: list[Share], columns: Columns, window_seconds: int, rows_within: int | None) -> Iterator[Batch]:
    every = [arrival for share in shares for arrival in share.arrivals]
    sizes = [sum([len(arrival.batch.ids) for arrival in share.arrivals]) for share in shares]
    rows = [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    runs = np.repeat(np.arange(len(shares)), sizes)
    arrived = np.repeat([arrival.time for arrival in every], [len(arrival.batch.ids) for arrival in every])
    cap_names(columns, runs, [share.run.names for share in shares])

    pieces = Pieces(every, columns, runs)
    attributed = [run.attribute(pieces, at, rows[at].start, arrivals) for at, (run, arrivals) in enumerate(shares)]
    attempts = [(share.run, name) for share, own in zip(shares, attributed, strict=True) for name in own.samples]
    columns.labels["attempt"] = pieces.label([name for _, name in attempts])
    for (run, arrivals), own, found in zip(shares, rows, attributed, strict=True):
        run.add_configs(arrivals, columns, own.start, found.outcome)
    fold = Fold(columns, runs)
    summaries = fold.summaries() if len(columns) else {}
    # Only summaries keep apart what is in doubt. Totals and rows have it under the attempt that it seems late for.
    columns.labels["attempt"] = pieces.label([run.host if name == IN_DOUBT else name for run, name in attempts])
    if len(columns):
        add_samples([share.run.state for share in shares], fold, arrived, window_seconds)

    times = np.where(np.isnan(columns["time"]), arrived, columns["time"])
    for at, (run, arrivals) in enumerate(shares):
        scores = run.add(arrivals, summaries.pop(at, {}), attributed[at])
        if rows_within is not None:
            yield from repack(run.run, columns, times, rows[at], rows_within)
            yield from score_rows(run.run, scores) if scores else ()
