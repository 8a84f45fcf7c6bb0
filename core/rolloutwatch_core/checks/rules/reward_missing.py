"""`reward_missing`: rollouts have no reward, or a stand-in for one."""

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import out_of
from rolloutwatch_core.checks.engine.series import Point, of_failures
from rolloutwatch_core.checks.rules.failures import FailureConfig, failure_watch, given_causes


def _missing(facts: SourceFacts) -> Point:
    return of_failures(facts.kinds.missing, facts.part.groups.with_missing, facts)


def _describe(move: Move) -> str:
    return f"{out_of(move)} had no reward.{given_causes(move)}"


CHECK = Check(
    "reward_missing",
    can_be_critical=True,
    settings=FailureConfig,
    watches=(failure_watch("missing", _missing, _describe),),
)
