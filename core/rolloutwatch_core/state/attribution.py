"""Gives the samples and events of one fold that name no attempt the attempt of their launch."""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np

from rolloutwatch_core.aggregate.bins import Bins
from rolloutwatch_core.aggregate.columns import Array, Columns, Label
from rolloutwatch_core.formats.batch import Batch
from rolloutwatch_core.schema.events import Signals, Start
from rolloutwatch_core.schema.sample import DEFAULT_SPLIT
from rolloutwatch_core.state.launches import Launches, Piece

IN_DOUBT = "\0in doubt"
"""Stands for the attempt of what is in doubt, within one fold."""


class Arrival(msgspec.Struct, gc=False):
    batch: Batch
    time: float
    offset: int = 0


class Attributed(NamedTuple):
    samples: Label
    events: dict[int, str]
    """By the `id` of each start and signals event that named no attempt."""
    outcome: str | None
    """The attempt of what was in doubt before this fold, if that is now known."""


def attribute(launches: Launches, arrivals: list[Arrival], columns: Columns, admit: Callable[[str], str]) -> Attributed:
    """`admit` holds a new attempt to the cap on names."""
    given = columns.labels["attempt"]
    unnamed = np.flatnonzero(~given.is_set())
    sizes = [len(arrival.batch.ids) for arrival in arrivals]
    owners, rows, pieces = _sample_pieces(arrivals, columns, unnamed, sizes) if len(unnamed) else (unnamed, [], [])
    events = list(_event_pieces(arrivals, sizes))
    rows += [row for row, _, _ in events]
    pieces += [piece for _, _, piece in events]
    order = sorted(range(len(rows)), key=rows.__getitem__)
    placed = launches.place([pieces[at] for at in order])
    admitted = {name: admit(name) for name in set(placed.attempts)}
    attempts = [""] * len(order)
    for at, name in zip(order, placed.attempts, strict=True):
        attempts[at] = admitted[name]
    for place in placed.in_doubt:
        attempts[order[place]] = IN_DOUBT
    of_samples = attempts[: len(attempts) - len(events)]
    if any(of_samples):
        codes = given.codes.copy()
        codes[unnamed] = len(given.names) + owners
        given = Label.interned([*given.names, *of_samples], codes)
    of_events = {id(event): name for (_, event, _), name in zip(events, attempts[len(of_samples) :], strict=True)}
    return Attributed(given, of_events, placed.outcome and admit(placed.outcome))


def _sample_pieces(
    arrivals: list[Arrival], columns: Columns, rows: Array, sizes: list[int]
) -> tuple[Array, list[float], list[Piece]]:
    """Each row's piece, each piece's first row, and the pieces."""
    batches = np.repeat(np.arange(len(arrivals)), sizes)[rows]
    producers = Label.interned([arrival.batch.producer for arrival in arrivals], batches)
    is_shared = np.array([arrival.batch.added.born is None for arrival in arrivals])[batches]
    workers, sources, splits = (columns.labels[name] for name in ("worker", "source", "split"))
    steps, is_training = columns["step"][rows], np.array(splits.names)[splits.codes[rows]] == DEFAULT_SPLIT
    stretches = np.cumsum(np.diff(steps, prepend=steps[0]) != 0)
    senders = Bins(producers.codes, workers.codes[rows] * is_shared, sources.codes[rows] * is_shared)
    bins = Bins(stretches, senders.index, is_training)
    names = [
        _sender(arrivals[batch].batch, worker, source)
        for batch, worker, source in zip(
            batches[senders.rows].tolist(), workers.at(rows[senders.rows]), sources.at(rows[senders.rows]), strict=True
        )
    ]
    stated = columns["time"][rows]
    # No sample ends after it arrives, or before its process began.
    times = np.fmin(stated, np.array([arrival.time for arrival in arrivals])[batches])
    times = np.maximum(times, np.array([min(one.batch.added.born or 0, one.time) for one in arrivals])[batches])
    firsts, begins, ends = (np.full(bins.size, start) for start in (np.inf, np.inf, 0.0))
    np.minimum.at(firsts, bins.index, rows.astype(float))
    np.minimum.at(begins, bins.index, times)
    np.maximum.at(ends, bins.index, times)
    borns = [arrivals[batch].batch.added.born for batch in batches[bins.rows].tolist()]
    pieces = map(
        Piece,
        [names[sender] for sender in senders.index[bins.rows].tolist()],
        steps[bins.rows].tolist(),
        bins.count(is_training),
        begins.tolist(),
        ends.tolist(),
        (~np.isnan(stated[bins.rows])).tolist(),
        [born and min(born, begin) for born, begin in zip(borns, begins.tolist(), strict=True)],
    )
    return bins.index, firsts.tolist(), list(pieces)


def _event_pieces(arrivals: list[Arrival], sizes: list[int]) -> Iterator[tuple[float, Start | Signals, Piece]]:
    """With their places among the rows, which are just after their own batch's."""
    row = -0.5
    for arrival, size in zip(arrivals, sizes, strict=True):
        batch, row = arrival.batch, row + size
        for event in (*batch.events, *batch.added.signals) if batch.events or batch.added.signals else ():
            if isinstance(event, Start | Signals) and event.attempt is None:
                time, born = min(event.time or arrival.time, arrival.time), batch.added.born
                sender = _sender(batch, "", (event.source or "") if isinstance(event, Start) else "")
                yield row, event, Piece(sender, event.step, 0, time, time, bool(event.time), born and min(born, time))


def _sender(batch: Batch, worker: str, source: str) -> int:
    """One of our clients is one sender. A file or a JSON producer may hold the logs of many, one after another."""
    return crc32((batch.producer if batch.added.born else f"{batch.producer}/{worker}/{source}").encode())
