"""`missing_rollouts`: steps have shrunk to a fraction of their size, or a source has stopped arriving."""

from typing import Annotated

import msgspec

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import StepContext
from rolloutwatch_core.checks.engine.rule import CheckConfig, Rule, Symptom, doc
from rolloutwatch_core.checks.wording import number, plural
from rolloutwatch_core.schema.settings import Positive, Share

_REMEMBERED_STEPS = 12
_FEWEST_STEPS = 3
_FEW = 12
_FEWEST_MISSING = 18
"""In all the small steps together. A step of two groups that loses one may be dynamic sampling."""


class MissingRolloutsConfig(CheckConfig, frozen=True):
    share: Annotated[
        Share, doc("A step is too small below this share of the usual size. Where sizes vary, the share is halved.")
    ] = 0.5
    steps: Annotated[Positive, doc("For how many steps in a row it must be that small.")] = 3


class Sizes(msgspec.Struct, gc=False):
    usual: tuple[int, ...] = ()
    first_step: int = 0
    steps: int = 0
    samples: int = 0
    """These three are of the small steps."""
    symptom: Symptom | None = None
    calm_steps: int = 0


class MissingRollouts(Rule[MissingRolloutsConfig, Sizes]):
    check = "missing_rollouts"
    state_type = Sizes
    training_only = True
    needs_whole_steps = True

    def advance(self, state: Sizes, context: StepContext) -> list[Symptom]:
        size, step = sum(facts.part.samples for facts in context.sources), context.step.number
        if self._is_small(size, state.usual, context):
            state.first_step = state.first_step if state.steps else step
            state.steps, state.samples, state.calm_steps = state.steps + 1, state.samples + size, 0
            if state.steps >= self.settings.steps and min(state.usual) * state.steps - state.samples >= _FEWEST_MISSING:
                state.symptom = self._shrunk(state, context)
        else:
            is_habit = state.steps and not state.symptom and min(state.usual) < 2 * _FEW
            harmless = [state.samples // state.steps] if is_habit else []
            state.usual, state.calm_steps = (*state.usual, *harmless, size)[-_REMEMBERED_STEPS:], state.calm_steps + 1
            state.steps = state.samples = 0
            if state.calm_steps >= max(self.recovery_steps, self.settings.steps):
                state.symptom = None
        symptoms = [_left(source, last_step, step) for source, last_step in context.left.items()]
        return [state.symptom, *symptoms] if state.symptom else symptoms

    def rewind(self, state: Sizes, *, is_far: bool) -> Sizes:
        return Sizes()  # A relaunch may have another batch size.

    def _is_small(self, size: int, usual: tuple[int, ...], context: StepContext) -> bool:
        if len(usual) < _FEWEST_STEPS or size > self.settings.share * (least := min(usual)):
            return False
        if least >= 0.9 * max(usual):
            return least - size >= _FEW or len(usual) == _REMEMBERED_STEPS or 4 * size <= least
        is_filtered = any(facts.learning.is_solved for facts in context.sources)
        return not is_filtered and size <= self.settings.share * least / 2 and least - size >= _FEW

    def _shrunk(self, state: Sizes, context: StepContext) -> Symptom:
        step, low, high = context.step.number, min(state.usual), max(state.usual)
        return Symptom(
            severity="warning",
            source=None,
            first_step=state.first_step,
            raised_at_step=state.symptom.raised_at_step if state.symptom else step,
            last_step=step,
            message=f"{context.heading(state.first_step, step, None)}: a step held "
            f"{plural(state.samples / state.steps, 'rollout')} on average, against "
            f"{number(low) if low == high else f'{number(low)} to {number(high)}'} before.",
            count=low * state.steps - state.samples,
            total=low * state.steps,
        )


def _left(source: str, last_step: int, step: int) -> Symptom:
    who = f"Source {source} has sent" if source else "Samples without a source have stopped: there has been"
    return Symptom(
        severity="info",
        source=source or None,
        first_step=last_step + 1,
        raised_at_step=step,
        last_step=step,
        message=f"{who} no rollout since step {last_step}. That is as it should be if you changed the mix.",
    )


_RUNBOOK = """\
Steps hold a fraction of the rollouts that they used to. Rollouts that never finish are not reported, so no other check
sees them. A source that stops arriving is a notice.

1. See whether workers have died, or cannot reach the inference servers or Kafka.
2. Look for a path that catches an error and returns no sample at all.
3. If you changed the batch size on purpose, mute the check from that step, or relaunch with a new `attempt`.
"""

CHECK = Check(
    name="missing_rollouts",
    meaning="Steps hold a fraction of the rollouts that they used to",
    needs="",
    look_at="Look for workers that have died, and for errors that are caught without a sample being reported.",
    alert="RolloutMissingRollouts",
    summary="Steps have shrunk",
    fires_on="Three steps in a row hold half of the usual rollouts or fewer. A source that stops arriving is a notice.",
    quiet_for="Dynamic sampling, a short last step, and a step that is still open.",
    runbook=_RUNBOOK,
    settings=MissingRolloutsConfig,
    rules=(MissingRollouts,),
    causes=("rollout_errors", "hung_rollouts"),
    consequence="smaller steps",
)
