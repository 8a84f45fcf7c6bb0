"""`hung_rollouts`: rollouts have run far longer than any normally does."""

from math import log
from typing import NamedTuple

import msgspec

from rolloutwatch_core.aggregate.stats import SKETCH_GROWTH
from rolloutwatch_core.aggregate.summary import EXAMPLES_KEPT, NO_SOURCE
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts, StepContext
from rolloutwatch_core.checks.engine.rule import ClockConfig, Conclusion, Present, Rule, Symptom
from rolloutwatch_core.checks.wording import listed, plural, span
from rolloutwatch_core.schema.events import Running
from rolloutwatch_core.state.run_state import HEARTBEAT_LIFE, Pulse, RunState

_BINS_JOINED = 4
_FADE_FROM = 20_000
_ID_STEPS = 64
"""As the oldest rollouts are killed and others hang, it stays one finding for so many steps."""
_FEWEST_DURATIONS = 16
_HABIT = 3
_BEYOND_HABIT = 1.5
"""A tail too thin for p99 to show is still a habit once `_HABIT` rollouts have come back from it."""


class Hung(NamedTuple):
    age: float
    limit: float
    rollout: Running
    worker: str | None


class LongDurations(msgspec.Struct, frozen=True, gc=False):
    """The long tail of a source's durations."""

    count: float = 0
    """Rollouts that ran their course. Crashes are quick, and say nothing of how long the task takes."""
    bins: dict[int, float] = {}
    """Those long enough to raise the limit, to within 4%."""

    def add(self, facts: SourceFacts, settings: ClockConfig) -> "LongDurations":
        sketch, kinds, bins = facts.part.duration, facts.kinds, self.bins
        count = self.count + max(sketch.stats.count - kinds.errors - kinds.cancelled, 0)
        if sketch.stats.high * settings.factor > settings.seconds:
            bins, shortest = dict(bins), log(settings.seconds / settings.factor, SKETCH_GROWTH)
            for index, samples in sketch.bins.items():
                if index >= shortest:
                    bins[index // _BINS_JOINED] = bins.get(index // _BINS_JOINED, 0) + samples
        if count > _FADE_FROM:
            return LongDurations(count / 2, {index: samples / 2 for index, samples in bins.items() if samples > 0.1})
        return LongDurations(count, bins)

    def longest(self, rank: float) -> float:
        """The duration that so many rollouts reached, or 0 if it is too short to have been kept."""
        for index in sorted(self.bins, reverse=True):
            rank -= self.bins[index]
            if rank <= 0:
                return float(SKETCH_GROWTH ** (index * _BINS_JOINED + 1))
        return 0.0


class Tails(msgspec.Struct, gc=False):
    durations: dict[str, LongDurations] = {}
    """By source."""
    has_starts: bool = False


class HungRollouts(Rule[Tails]):
    state_type = Tails

    def advance(self, state: Tails, context: StepContext) -> list[Symptom]:
        state.durations = durations = dict(state.durations)
        for facts in context.sources:
            state.has_starts |= facts.part.started > 0
            if facts.part.duration.stats.count:
                known = durations.get(facts.source) or LongDurations()
                durations[facts.source] = known.add(facts, self.setup.settings_for("hung_rollouts", facts.source))
        return []

    def conclude(self, states: dict[str, Tails], present: Present) -> list[Conclusion]:
        by_split: dict[str, dict[str, list[Hung]]] = {}
        in_flight = 0
        for pulse, elapsed in _alive(present.state, present.now):
            in_flight += pulse.heartbeat.running
            for rollout in pulse.heartbeat.oldest:
                age, source = rollout.age + elapsed, rollout.source or NO_SOURCE
                known = states[rollout.split].durations.get(source) if rollout.split in states else None
                if known and known.count >= _FEWEST_DURATIONS:
                    settings = self.setup.settings_for("hung_rollouts", source)
                    if not settings.mute and age > settings.seconds and age > (limit := _limit(known, settings)):
                        hung = Hung(age, limit, rollout, pulse.heartbeat.worker)
                        by_split.setdefault(rollout.split, {}).setdefault(source, []).append(hung)
        conclusions = []
        for split, by_source in sorted(by_split.items()):
            if len(by_source) == len(states[split].durations):
                by_source = {NO_SOURCE: [one for hung in by_source.values() for one in hung]}
            for source, stuck in sorted(by_source.items()):
                symptom = _symptom(source, stuck, in_flight)
                conclusions.append(Conclusion(split, symptom, since_step=symptom.first_step // _ID_STEPS))
        return conclusions

    def blind(self, states: dict[str, Tails], present: Present) -> list[str]:
        """A client that only calls `emit` has a heartbeat, but knows nothing of rollouts in flight."""
        heartbeats = [pulse.heartbeat for pulse in present.state.pulses.values()]
        has_starts = any(state.has_starts for state in states.values())
        return [] if any(one.oldest for one in heartbeats) or (heartbeats and has_starts) else ["hung_rollouts"]


def _limit(durations: LongDurations, settings: ClockConfig) -> float:
    p99 = durations.longest(max(durations.count / 100, 1))
    return max(settings.seconds, settings.factor * p99, _BEYOND_HABIT * durations.longest(_HABIT))


def _alive(state: RunState, now: float | None) -> list[tuple[Pulse, float]]:
    """With the time since each. The rollouts of a producer that has died are abandoned, not hung."""
    if now is not None:
        return [(pulse, max(now - pulse.at.arrival, 0)) for pulse in state.live_pulses(now)]
    present = state.last_event_time or 0
    pulses = [(pulse, max(present - pulse.at.time, 0)) for pulse in state.pulses.values()]
    return [(pulse, elapsed) for pulse, elapsed in pulses if elapsed <= HEARTBEAT_LIFE]


def _symptom(source: str, hung: list[Hung], in_flight: int) -> Symptom:
    hung = sorted(hung, key=lambda one: (-one.age, one.rollout.id or ""))
    oldest, steps = hung[0], [one.rollout.step for one in hung]
    total = max(in_flight, len(hung))
    workers = sorted({one.worker for one in hung if one.worker})
    message = (
        f"{len(hung):,} of {plural(total, 'rollout')} in flight{f' in source {source}' if source else ''} "
        f"{'has' if len(hung) == 1 else 'have'} run for over {span(oldest.limit)}, far longer than is normal here"
        f"{f', on {listed(workers)}' if workers else ''}. The oldest began at step {oldest.rollout.step}, "
        f"{span(oldest.age)} ago. That has held {span(sum(one.age for one in hung))} of rollout time."
    )
    return Symptom(
        check="hung_rollouts",
        severity="warning",
        source=source or None,
        first_step=min(steps),
        raised_at_step=min(steps),
        last_step=max(steps),
        message=message,
        examples=[
            {
                "id": one.rollout.id,
                "error": None,
                "source": one.rollout.source,
                "worker": one.worker,
                "duration": one.age,
            }
            for one in hung[:EXAMPLES_KEPT]
        ],
        count=len(hung),
        total=total,
    )


CHECK = Check(
    "hung_rollouts",
    settings=ClockConfig,
    rules=(HungRollouts,),
    spreads=False,
    sees=lambda facts: facts.part.duration.stats.count,
)
