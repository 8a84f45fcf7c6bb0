"""What is known of a run besides its steps.

Event times come from workers' clocks, which may be wrong, and from files, which may be old. Arrival times come from
the broker, or from the process that read the file. Silence and retention go by arrival.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import msgspec
import numpy as np

from rolloutwatch_core.aggregate.bins import Bins
from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.aggregate.fold import Fold
from rolloutwatch_core.aggregate.stats import merge_maps
from rolloutwatch_core.aggregate.totals import WINDOW_BUCKETS, Totals, totals_by_bucket
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.events import Finish, Heartbeat, Phase
from rolloutwatch_core.state.configs import Configs
from rolloutwatch_core.state.launches import Launches

HEARTBEAT_LIFE = 30.0
"""A producer that has been silent for this long has died: its rollouts are abandoned, not hung."""
_BEFORE_WINDOW = -1


class Moment(msgspec.Struct, array_like=True, frozen=True, order=True, gc=False):
    time: float
    """The event's own time, or its arrival if it had none."""
    arrival: float


class Pulse(msgspec.Struct, array_like=True, frozen=True):
    at: Moment
    heartbeat: Heartbeat


class PhaseMark(msgspec.Struct, array_like=True, frozen=True):
    at: Moment
    producer: str
    phase: Phase


class RunState(msgspec.Struct):
    first_segment: int = 0
    """Lower-numbered segments in this partition belong to a deleted run of the same name."""
    totals: dict[str, Totals] = {}
    """By split."""
    window_seconds: int = 0
    window: dict[tuple[str, int], Totals] = {}
    """By split, and by the event time at which a bucket ends."""
    attempts: dict[str, float] = {}
    """The time of each attempt's first sample."""
    pulses: dict[str, Pulse] = {}
    """Each producer's last heartbeat."""
    phases: list[PhaseMark] = []
    """The latest starts and ends of phases, in order of time."""
    finish: Moment | None = None
    last_sample: Moment | None = None
    """Its time is never later than its arrival."""
    last_event_time: float | None = None
    """The latest time that any sample or event stated."""
    first_arrival: float = 0.0
    last_arrival: float = 0.0
    lost: dict[str, int] = {}
    rejected: int = 0
    duplicates: int = 0
    invalid: dict[str, int] = {}
    capped: dict[str, int] = {}
    """How often something did not fit, by the cap that it met."""
    launches: Launches = msgspec.field(default_factory=Launches)
    """What the fold needs to tell unnamed attempts apart. A sum of states has none."""
    last_signals: Moment | None = None
    configs: Configs = msgspec.field(default_factory=Configs)

    @property
    def samples(self) -> int:
        return sum(totals.samples for totals in self.totals.values())

    @property
    def last_result(self) -> Moment | None:
        """The last sample or, in a run that is known only by its curves, the last of those."""
        return self.last_sample or self.last_signals

    @property
    def finished(self) -> bool:
        """Only a sample that is later by both clocks reopens a run, so stragglers and wrong clocks do not."""
        finish, last = self.finish, self.last_result
        return finish is not None and (last is None or finish.time >= last.time or finish.arrival > last.arrival)

    def recent(self, split: str, now: float) -> Totals:
        start = now - self.window_seconds
        return reduce(
            add, (part for (name, end), part in self.window.items() if name == split and end > start), Totals()
        )

    def live_pulses(self, now: float) -> list[Pulse]:
        return [pulse for pulse in self.pulses.values() if now - pulse.at.arrival <= HEARTBEAT_LIFE]

    def attempt_ranks(self) -> dict[str, int]:
        """Later attempts rank higher. Without times, numbers decide, and then the order in which they were read."""
        order = sorted(self.attempts, key=lambda name: (self.attempts[name], int(name) if name.isdecimal() else 0))
        return {name: rank for rank, name in enumerate(order)}

    def note_arrival(self, first: float, last: float) -> None:
        self.first_arrival = min(self.first_arrival or first, first)
        self.last_arrival = max(self.last_arrival, last)

    def note_time(self, stated: float | None) -> None:
        if stated is not None:
            self.last_event_time = max(self.last_event_time or 0, stated)

    def note_signals(self, stated: float | None, arrival: float) -> None:
        self.note_time(stated)
        self.last_signals = _latest(self.last_signals, Moment(min(stated or arrival, arrival), arrival))

    def add_totals(self, buckets: dict[tuple[str, int], Totals], window_seconds: int) -> None:
        for (split, _), part in buckets.items():
            self.totals[split] = self.totals[split] + part if split in self.totals else part
        self.window_seconds, start = window_seconds, self.last_arrival - window_seconds
        self.window = {key: part for key, part in merge_maps(self.window, buckets).items() if key[1] > start}

    def add_event(self, event: Heartbeat | Phase | Finish, producer: str, arrival: float) -> None:
        at = Moment(arrival if event.time is None else event.time, arrival)
        self.note_time(event.time)
        if isinstance(event, Finish):
            self.finish = _latest(self.finish, at)
        elif isinstance(event, Phase):
            self.phases = _recent_phases([*self.phases, PhaseMark(at, producer, event)])
        else:
            sender = "/".join(filter(None, (producer, event.worker)))  # A file is one producer for all its workers.
            if sender not in self.pulses or self.pulses[sender].at <= at:
                self.pulses[sender] = Pulse(at, event)

    def drop_dead_pulses(self) -> int:
        """Returns how many live ones were past the cap."""
        pulses = [pair for pair in self.pulses.items() if self.last_arrival - pair[1].at.arrival <= HEARTBEAT_LIFE]
        self.pulses = dict(sorted(pulses, key=lambda pair: pair[1].at)[-limits.MAX_HEARTBEATS :])
        return len(pulses) - len(self.pulses)

    def __add__(self, other: "RunState") -> "RunState":
        """The run, from its states in two partitions."""
        times = [time for time in (self.last_event_time, other.last_event_time) if time is not None]
        return RunState(
            totals=merge_maps(self.totals, other.totals),
            window_seconds=max(self.window_seconds, other.window_seconds),
            window=merge_maps(self.window, other.window),
            attempts=merge_maps(self.attempts, other.attempts, min),
            pulses=merge_maps(self.pulses, other.pulses, lambda *pulses: max(pulses, key=lambda pulse: pulse.at)),
            phases=_recent_phases(self.phases + other.phases),
            finish=_latest(self.finish, other.finish),
            last_sample=_latest(self.last_sample, other.last_sample),
            last_signals=_latest(self.last_signals, other.last_signals),
            last_event_time=max(times, default=None),
            first_arrival=min(self.first_arrival, other.first_arrival),
            last_arrival=max(self.last_arrival, other.last_arrival),
            lost=merge_maps(self.lost, other.lost),
            rejected=self.rejected + other.rejected,
            duplicates=self.duplicates + other.duplicates,
            invalid=merge_maps(self.invalid, other.invalid),
            capped=merge_maps(self.capped, other.capped),
            configs=self.configs + other.configs,
        )


def add_samples(states: Sequence[RunState], fold: Fold, arrivals: Array, window_seconds: int) -> None:
    """Adds each sample to the state of its run. A run's samples are adjacent."""
    runs, stated, attempt = fold.runs, fold.columns["time"], fold.labels["attempt"]
    times = np.where(np.isnan(stated), arrivals, stated)
    attempts = Bins(runs, attempt.codes)
    earliest, order = np.full(attempts.size, np.inf), attempts.firsts().argsort()
    np.minimum.at(earliest, attempts.index, times)
    rows = attempts.rows[order]
    for run, name, time in zip(runs[rows].tolist(), attempt.at(rows), earliest[order].tolist(), strict=True):
        states[run].attempts = merge_maps(states[run].attempts, {name: time}, min)

    times = np.minimum(times, arrivals)  # A clock that runs ahead must not hold the window open.
    width = max(window_seconds // WINDOW_BUCKETS, 1)
    ends = (times // width + 1).astype(np.int64) * width
    starts = np.array([state.last_arrival - window_seconds for state in states])[runs]
    buckets = totals_by_bucket(fold, np.where(ends > starts, ends, _BEFORE_WINDOW))
    firsts = runs.searchsorted(list(buckets))
    latest = (np.fmax.reduceat(values, firsts).tolist() for values in (stated, times, arrivals))
    for run, last_stated, time, arrival in zip(buckets, *latest, strict=True):
        state = states[run]
        state.note_time(None if math.isnan(last_stated) else last_stated)
        state.last_sample = _latest(state.last_sample, Moment(time, arrival))
        state.add_totals(buckets[run], window_seconds)


def _latest(left: Moment | None, right: Moment | None) -> Moment | None:
    if left is None or right is None:
        return left or right
    return Moment(max(left.time, right.time), max(left.arrival, right.arrival))


def _recent_phases(marks: list[PhaseMark]) -> list[PhaseMark]:
    return sorted(marks, key=lambda mark: mark.at.time)[-limits.MAX_PHASES :]
