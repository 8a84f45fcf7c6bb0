"""`empty_responses`: rollouts have no response tokens."""

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import out_of
from rolloutwatch_core.checks.engine.series import Point, of_failures
from rolloutwatch_core.checks.rules.failures import FailureConfig, failure_watch, given_causes


def _empty(facts: SourceFacts) -> Point | None:
    part = facts.part
    return of_failures(facts.kinds.empty, part.groups.with_empty, facts) if part.response_len.stats.count else None


def _describe(move: Move) -> str:
    return f"{out_of(move)} had an empty response, with no tokens to train on.{given_causes(move)}"


CHECK = Check(
    "empty_responses",
    can_be_critical=True,
    settings=FailureConfig,
    watches=(failure_watch("empty", _empty, _describe),),
    sees=lambda facts: facts.part.response_len.stats.count,
)
