"""Gives the samples and events of one fold that name no attempt the attempt of their launch."""

from bisect import bisect_left, bisect_right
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
    """Of one run."""

    samples: list[str]
    """For each of its pieces of samples."""
    events: dict[int, str]
    """By the `id` of each start and signals event that named no attempt."""
    outcome: str | None
    """The attempt of what was in doubt before this fold, if that is now known."""


class Pieces:
    """The samples that name no attempt, in the pieces that `Launches` takes. A run's samples are adjacent."""

    def __init__(self, arrivals: list[Arrival], columns: Columns, runs: Array) -> None:
        self._given = columns.labels["attempt"]
        self._unnamed = unnamed = np.flatnonzero(~self._given.is_set())
        self._owners, self._rows, self._pieces = _sample_pieces(arrivals, columns, unnamed, runs)
        self._runs = runs[np.array(self._rows, int)].tolist()

    def of_run(self, run: int) -> slice:
        return slice(bisect_left(self._runs, run), bisect_right(self._runs, run))

    def attribute(
        self, run: int, first_row: int, arrivals: list[Arrival], launches: Launches, admit: Callable[[str], str]
    ) -> Attributed:
        """`arrivals` are that run's. `admit` holds a new attempt to the cap on names."""
        own, events = self.of_run(run), list(_event_pieces(arrivals, first_row))
        rows = self._rows[own] + [row for row, _, _ in events]
        pieces = self._pieces[own] + [piece for _, _, piece in events]
        order = sorted(range(len(rows)), key=rows.__getitem__)
        placed = launches.place([pieces[at] for at in order])
        admitted = {name: admit(name) for name in set(placed.attempts)}
        attempts = [""] * len(order)
        for at, name in zip(order, placed.attempts, strict=True):
            attempts[at] = admitted[name]
        for place in placed.in_doubt:
            attempts[order[place]] = IN_DOUBT
        count = own.stop - own.start
        of_events = {id(event): name for (_, event, _), name in zip(events, attempts[count:], strict=True)}
        return Attributed(attempts[:count], of_events, placed.outcome and admit(placed.outcome))

    def label(self, attempts: list[str]) -> Label:
        """Every sample's attempt, given each piece's."""
        if not any(attempts):
            return self._given
        codes = self._given.codes.copy()
        codes[self._unnamed] = len(self._given.names) + self._owners
        return Label.interned([*self._given.names, *attempts], codes)


def _sample_pieces(
    arrivals: list[Arrival], columns: Columns, rows: Array, runs: Array
) -> tuple[Array, list[float], list[Piece]]:
    """Each row's piece, each piece's first row, and the pieces."""
    if not len(rows):
        return rows, [], []
    batches = np.repeat(np.arange(len(arrivals)), [len(arrival.batch.ids) for arrival in arrivals])[rows]
    producers = Label.interned([arrival.batch.producer for arrival in arrivals], batches)
    born = np.array([arrival.batch.added.born for arrival in arrivals], float)[batches]
    is_shared, arrived = np.isnan(born), np.array([arrival.time for arrival in arrivals])[batches]
    workers, sources, splits = (columns.labels[name] for name in ("worker", "source", "split"))
    steps, is_training = columns["step"][rows], np.array(splits.names)[splits.codes[rows]] == DEFAULT_SPLIT
    stretches = np.cumsum((np.diff(steps, prepend=0) != 0) | (np.diff(runs[rows], prepend=0) != 0))
    senders = Bins(producers.codes, is_shared, workers.codes[rows] * is_shared, sources.codes[rows] * is_shared)
    bins = Bins(stretches, senders.index, is_training)
    names = [
        _sender(arrivals[batch].batch, worker, source)
        for batch, worker, source in zip(
            batches[senders.rows].tolist(), workers.at(rows[senders.rows]), sources.at(rows[senders.rows]), strict=True
        )
    ]
    stated = columns["time"][rows]
    # No sample ends after it arrives, or before its process began.
    times = np.fmin(np.where(np.isnan(stated), arrived, np.fmax(stated, born)), arrived)
    begins, ends = np.full(bins.size, np.inf), np.zeros(bins.size)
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
        [own and min(own, begin) for own, begin in zip(borns, begins.tolist(), strict=True)],
    )
    return bins.index, rows[bins.firsts()].tolist(), list(pieces)


def _event_pieces(arrivals: list[Arrival], first_row: int) -> Iterator[tuple[float, Start | Signals, Piece]]:
    """With their places among the rows, which are just after their own batch's."""
    row = first_row - 0.5
    for arrival in arrivals:
        row += len((batch := arrival.batch).ids)
        for event in (*batch.events, *batch.added.signals) if batch.events or batch.added.signals else ():
            if isinstance(event, Start | Signals) and event.attempt is None:
                time, born = min(event.time or arrival.time, arrival.time), batch.added.born
                sender = _sender(batch, "", (event.source or "") if isinstance(event, Start) else "")
                yield row, event, Piece(sender, event.step, 0, time, time, bool(event.time), born and min(born, time))


def _sender(batch: Batch, worker: str, source: str) -> int:
    """One of our clients is one sender. A file or a JSON producer may hold the logs of many, one after another."""
    return crc32((batch.producer if batch.added.born else f"{batch.producer}/{worker}/{source}").encode())
