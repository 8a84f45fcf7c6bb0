"""`suspect_success`: rollouts that raised or said nothing get the top reward."""

from typing import Annotated

from rolloutwatch_core.aggregate.summary import Outcome, Tally
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import names_of, out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, doc
from rolloutwatch_core.checks.engine.series import Point, Series, of_failures
from rolloutwatch_core.checks.engine.watch import Watch
from rolloutwatch_core.checks.rules.failures import failure_size
from rolloutwatch_core.checks.wording import number
from rolloutwatch_core.schema.error_text import UNKNOWN_TYPE
from rolloutwatch_core.schema.settings import Share

_TIMEOUT_WORDS = ("timeout", "timed_out", "time_limit", "timelimit", "deadline")


class SuspectSuccessConfig(CheckConfig, frozen=True):
    share: Annotated[Share, doc("The share of rollouts that must be paid for failing.")] = 0.05


def _paid_for_failing(facts: SourceFacts, outcome: Outcome, tally: Tally) -> int:
    """An agent may finish the work and then run out of time, and be graded fairly on what it left."""
    kinds = facts.step.classify(outcome)
    if not (kinds.empty or kinds.errors) or not tally.reward.count or tally.reward.high < facts.step.rewards.high:
        return 0
    ending = f"{outcome.error_type} {outcome.stop_reason}".lower()
    return tally.at_highest if kinds.empty or not any(word in ending for word in _TIMEOUT_WORDS) else 0


def _measure(facts: SourceFacts) -> Point | None:
    part, rewards = facts.part, facts.step.rewards
    if not part.reward.count or rewards.low == rewards.high:
        return None
    outcomes = part.outcomes.items() if facts.kinds.errors or facts.kinds.empty else ()
    count = sum([_paid_for_failing(facts, outcome, tally) for outcome, tally in outcomes])
    return of_failures(count, max(part.groups.with_errors, part.groups.with_empty), facts)


def _describe(move: Move) -> str:
    top = number(move.context.step.rewards.high)
    return f"{out_of(move)} got the top reward, {top}, despite {names_of(move)}. That teaches failing."


_WATCH = Watch(
    Series("paid failures", _measure, is_share=True, correlation=0, is_live=True),
    lambda settings, _: failure_size(settings.share),
    _describe,
    affected=lambda _, *rollouts: _paid_for_failing(*rollouts),
    name_of=lambda one: "an error" if one.error_type == UNKNOWN_TYPE else one.error_type or "an empty response",
)


CHECK = Check(
    "suspect_success",
    settings=SuspectSuccessConfig,
    watches=(_WATCH,),
    sees=lambda facts: facts.part.reward.count,
    spoils_policy=True,
)
