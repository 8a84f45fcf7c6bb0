"""`stalled`: the run has stopped producing samples."""

from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rolloutwatch_core.aggregate.summary import EXAMPLES_KEPT
from rolloutwatch_core.checks.engine.activity import Activity, Stretch, united
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import StepContext
from rolloutwatch_core.checks.engine.rule import ClockConfig, Conclusion, Present, Rule, Symptom
from rolloutwatch_core.checks.findings import example_fields
from rolloutwatch_core.checks.wording import plural, span
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.inputs import PUBLISHED
from rolloutwatch_core.state.run_state import Moment, PhaseMark, RunState

_SPANS_KEPT = 32
_FEWEST_RETRIES = 5
_SETTLING_STEPS = 3
"""Any gap among a run's first steps is normal: there is nothing yet to compare it with."""


class Pace(msgspec.Struct, gc=False):
    activity: Activity = Activity()
    spans: tuple[int, ...] = ()
    """In how many minutes each of the latest steps had samples, from its first to its last."""
    retries: Symptom | None = None


class Stalled(Rule[Pace]):
    state_type = Pace

    @property
    def settings(self) -> ClockConfig:
        settings: ClockConfig = self.setup.settings_for("stalled", None)
        return settings

    def advance(self, state: Pace, context: StepContext) -> list[Symptom]:
        state.activity = state.activity.with_step(context.step, self.settings)
        minutes = context.step.summary.minutes
        state.retries = self._retries(state.spans, context) if minutes and context.step.is_training else None
        if minutes and state.retries is None:
            state.spans = (*state.spans[1 - _SPANS_KEPT :], minutes[-1] - minutes[0] + 1)
        return [state.retries] if state.retries else []

    def _retries(self, spans: tuple[int, ...], context: StepContext) -> Symptom | None:
        """The step has gone on for too long, and its failures are enough to account for all that came late."""
        if len(spans) < _SETTLING_STEPS:
            return None
        step, minutes, usual = context.step, context.step.summary.minutes, max(spans)
        lasted = 60 * (minutes[-1] - minutes[0])
        if lasted <= max(self.settings.seconds + 60 * usual, self.settings.factor * 60 * usual):
            return None
        failed = sum(facts.kinds.errors + facts.kinds.missing_alone for facts in context.sources)
        late = sum(minute >= minutes[0] + usual for minute in minutes)
        groups = sum(max(facts.part.groups.with_errors, facts.part.groups.with_missing) for facts in context.sources)
        size = sum(facts.group_size for facts in context.sources) / len(context.sources)
        # Retries pile up in a few groups, where a long step that makes progress has its failures here and there.
        are_retries = failed > groups * size if size else 4 * failed >= step.summary.samples
        if late < _FEWEST_RETRIES or failed < 0.8 * late or not (are_retries or failed >= step.summary.samples / 4):
            return None
        return Symptom(
            check="stalled",
            severity="warning",
            source=None,
            first_step=step.number,
            raised_at_step=step.number,
            last_step=step.number,
            message=f"Step {step.number} has gone on for {span(lasted)}, where a step took {span(60 * usual)} at most. "
            f"{plural(failed, 'rollout')} failed in it, which looks like retries that never end.",
            count=failed,
            total=step.summary.samples,
            examples=[
                example_fields(tally.examples[0])
                for facts in context.sources
                for outcome, tally in facts.part.outcomes.items()
                if outcome.error_type or outcome.missing
            ][:EXAMPLES_KEPT],
            joint={"rollout_errors": True, "reward_missing": True},
        )

    def conclude(self, states: dict[str, Pace], present: Present) -> list[Conclusion]:
        if not (activities := [state.activity for state in states.values()]):
            return []
        rhythm = _rhythm_of(present.state, activities, self.settings)
        latest = max(activity.latest for activity in activities)
        _, step = max((activity.stretches[-1].last_minute, activity.stretches[-1].last_step) for activity in activities)
        stalls = _stalled_now(present.state, step, latest, rhythm.normal_gap, self.settings, present.now)
        is_unsure = present.may_end_silently or _was_last_fed_by_dumps(present.state)
        return rhythm.stalls + [_as_notice(stall) if is_unsure else stall for stall in stalls]

    def blind(self, states: dict[str, Pace], present: Present) -> list[str]:
        return ["stalled"] if present.now is None and present.state.last_event_time is None else []


class Gap(NamedTuple):
    seconds: float
    before: Stretch
    after: Stretch


class Rhythm(NamedTuple):
    normal_gap: float
    stalls: list[Conclusion]
    """Those that are over."""


def _rhythm_of(state: RunState, activities: list[Activity], settings: ClockConfig) -> Rhythm:
    stretches = united([stretch for activity in activities for stretch in activity.stretches], settings)
    gaps = [Gap(60 * (after.first_minute - before.last_minute), before, after) for before, after in pairwise(stretches)]
    declared = _declared(state) if gaps else []
    gaps = sorted(gap for gap in gaps if not _is_excused(gap, state, declared, settings))
    stalls = []
    while gaps and gaps[-1].before.last_step >= stretches[0].first_step + _SETTLING_STEPS:
        longest, normal = gaps[-1], gaps[-2].seconds if len(gaps) > 1 else 0
        if longest.seconds <= max(settings.seconds + 60, settings.factor * normal):
            break
        message = f"No sample came for {span(longest.seconds)} after step {longest.before.last_step}."
        stalls.append(_stall(gaps.pop().before.last_step, message, active=False))
    # Arrivals differ from one reading of a file to the next, so they leave nothing in the record.
    untimed = any(activity.untimed for activity in activities)
    return Rhythm(gaps[-1].seconds if gaps else 0, [] if untimed else stalls)


def _stalled_now(
    state: RunState, step: int, latest: float, normal_gap: float, settings: ClockConfig, now: float | None
) -> list[Conclusion]:
    """`latest` is the last time that a sample stated. Live, moments are arrivals; in a report, events' own times."""
    present = state.last_event_time if now is None else now
    if state.last_sample is None or present is None or state.finished:
        return []

    def when(moment: Moment) -> float:
        return moment.time if now is None else moment.arrival

    last_sample = since = max(state.last_sample.time, latest) if now is None else state.last_sample.arrival
    overdue = ""
    for start, end in _phases(state):
        if end is not None:
            since = max(since, when(end.at))
        elif present < when(start.at) + start.phase.timeout:
            return []
        elif when(start.at) + start.phase.timeout > last_sample:
            overdue = f" The phase {start.phase.name} has outlasted its {span(start.phase.timeout)}."
    if present - since <= max(settings.seconds, settings.factor * normal_gap):
        return []
    message = f"No sample for {span(present - last_sample)}, since step {step}"
    message += f"; the longest normal gap is {span(normal_gap)}." if normal_gap else "."
    if now is not None and (pulses := state.live_pulses(now)):
        running = sum(pulse.heartbeat.running for pulse in pulses)
        message += (
            f" Heartbeats still come from {plural(len(pulses), 'worker')}, with {plural(running, 'rollout')} in flight."
        )
    return [_stall(step, message + overdue, active=True)]


def _was_last_fed_by_dumps(state: RunState) -> bool:
    published = [mark.at.arrival for mark in state.phases if mark.phase.name == PUBLISHED]
    return state.last_sample is not None and max(published, default=0) >= state.last_sample.arrival


def _as_notice(stall: Conclusion) -> Conclusion:
    message = f"{stall.symptom.message} Its dumps do not say whether it ended or died."
    return stall._replace(symptom=replace(stall.symptom, severity="info", message=message))


def _phases(state: RunState) -> list[tuple[PhaseMark, PhaseMark | None]]:
    """Each start, with its end if that has come."""
    phases: list[tuple[PhaseMark, PhaseMark | None]] = []
    begun: dict[tuple[str, str], list[PhaseMark]] = {}
    for mark in state.phases:
        starts = begun.setdefault((mark.producer, mark.phase.name), [])
        if mark.phase.state == "start":
            starts.append(mark)
        else:
            phases.append((starts.pop() if starts else mark, mark))
    return phases + [(start, None) for starts in begun.values() for start in starts]


def _declared(state: RunState) -> list[tuple[float, float]]:
    """The spans of event time in which silence was expected, or may have been: only the latest phases are kept."""
    spans = [
        (start.at.time, min(start.at.time + start.phase.timeout, end.at.time if end else limits.MAX_TIME))
        for start, end in _phases(state)
    ]
    return [*spans, (0, state.phases[0].at.time)] if len(state.phases) >= limits.MAX_PHASES else spans


def _is_excused(gap: Gap, state: RunState, declared: list[tuple[float, float]], settings: ClockConfig) -> bool:
    """A resume or a declared phase is neither a stall nor a habit."""
    start, end = 60 * gap.before.last_minute, 60 * (gap.after.first_minute + 1)
    relaunches = sorted(state.attempts.values())[1:] + ([state.finish.time] if state.finish else [])
    if gap.after.first_step < gap.before.last_step or any(start <= time <= end for time in relaunches):
        return True
    covered = sum(max(min(end, until) - max(start, since), 0) for since, until in declared)
    return covered > 0 and gap.seconds - covered <= settings.seconds


def _stall(step: int, message: str, *, active: bool) -> Conclusion:
    symptom = Symptom(
        check="stalled",
        severity="warning",
        source=None,
        first_step=step,
        raised_at_step=step,
        last_step=step,
        message=message,
    )
    return Conclusion(None, symptom, active)


CHECK = Check("stalled", settings=ClockConfig, rules=(Stalled,), causes=("hung_rollouts",), spreads=False)
