"""`update_skipped`: steps advance, but the trainer makes no update."""

from collections.abc import Iterator
from math import log
from typing import Annotated

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.condition import Condition, Sighting, Streak
from rolloutwatch_core.checks.engine.facts import SourceFacts, StepContext
from rolloutwatch_core.checks.engine.rule import CheckConfig, doc
from rolloutwatch_core.checks.findings import Severity
from rolloutwatch_core.checks.wording import plural
from rolloutwatch_core.schema.settings import Positive

_ENOUGH = 12.0
_FILTERED = 0.85
"""Dynamic sampling may drop this share of the groups, and so all of a small step by chance."""


class UpdateSkippedConfig(CheckConfig, frozen=True):
    steps: Annotated[Positive, doc("The fewest steps in a row that must make no update.")] = 3


def _look(_: UpdateSkippedConfig, context: StepContext) -> Iterator[Sighting]:
    sources, updated = context.sources, context.step.signals.get("updated")
    samples, dropped = sum(one.part.samples for one in sources), sum(one.kinds.dropped for one in sources)
    if updated or (updated is None and dropped < samples):
        if updated or dropped or "dropped" in sources[0].part.reported:
            yield Sighting(holds=False)
    elif not all(map(_has_nothing_to_teach, sources)):
        is_said = dropped < samples
        evidence = _ENOUGH if is_said else -log(_FILTERED) * sum(one.groups for one in sources)
        yield Sighting(holds=True, value=is_said, rollouts=samples, evidence=evidence)


def _has_nothing_to_teach(facts: SourceFacts) -> bool:
    """Trainers skip such steps on purpose, and `no_learning_signal` judges whether that is well."""
    groups, learning = facts.part.groups, facts.learning
    return 0 < groups.count == groups.flat.count or (
        facts.kinds.dropped > 0
        and learning.is_solved
        and learning.score.scale.success(facts.outcome if learning.outcome_name else facts.reward) > 0.9
    )


def _rate(settings: UpdateSkippedConfig, streak: Streak, _: Sighting) -> Severity | None:
    """Gradients may be gathered over several steps. A run begins only once, so there chance has few tries."""
    is_long = streak.steps >= max(settings.steps, 2 * streak.longest + 1)
    return "critical" if is_long and streak.evidence >= _ENOUGH / (1 if streak.longest else 4) else None


def _describe(_: UpdateSkippedConfig, streak: Streak, latest: Sighting, __: StepContext) -> str:
    why = "the trainer said that it made no update" if latest.value else "every rollout was dropped"
    unused = plural(streak.count, "rollout")
    return f"in {plural(streak.steps, 'step')} that had something to teach, {why}. That left {unused} unused."


CHECK = Check(
    "update_skipped",
    can_be_critical=True,
    settings=UpdateSkippedConfig,
    conditions=(Condition(_look, _rate, _describe, of_step=True, recovery_steps=3, joint=("discarded",)),),
    sees=lambda facts: "updated" in facts.step.signals or "dropped" in facts.part.reported,
    causes=("rollout_errors", "reward_missing", "empty_responses", "staleness", "trainer_signal"),
    spreads=False,
)
