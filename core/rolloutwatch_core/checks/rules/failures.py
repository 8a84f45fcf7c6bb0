"""What the checks of outright failure share: their levels, and how they tell a cause."""

from collections.abc import Callable
from math import inf
from typing import Annotated

from rolloutwatch_core.checks.engine.details import commonest
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import since
from rolloutwatch_core.checks.engine.rule import CheckConfig, doc
from rolloutwatch_core.checks.engine.series import Point, Series
from rolloutwatch_core.checks.engine.watch import Rating, Size, Watch
from rolloutwatch_core.checks.measures import of_kind
from rolloutwatch_core.schema.settings import Positive, Share

CAUSES = {
    "fallback": "the grader failed, and the reward is a stand-in",
    "unmatched_span": "the reward span matched no LLM call, so the trainer never saw the reward",
    "no_reward_span": "no reward span was recorded: the agent returned no reward",
    "no_llm_call": "the trace holds no LLM call to give a reward to",
    "streaming": "the LLM calls used streaming, which loses the token ids",
    "no_token_ids": "the inference server returned no token ids",
}
_TOLERATED = 0.6
"""Of the warning level: a steady 3% is healthy where 5% warns."""
_BURSTS = 0.4
"""Timeouts come in bursts, so a healthy rate of failures comes and goes by this part of itself."""


class FailureConfig(CheckConfig, frozen=True):
    warning: Annotated[Share, doc("The share of rollouts that is a warning.")] = 0.05
    critical: Annotated[Share, doc("The share that is critical.")] = 0.5
    spike: Annotated[Share, doc("A rise over the baseline that is critical.")] = 0.15
    whole_step: Annotated[Positive, doc("A step of this many, all failed, is critical at once.")] = 8


def failure_size(warning: float, whole_step: float = inf) -> Size:
    tolerated = _TOLERATED * warning
    return Size(warning - tolerated, 0, warning, warning, tolerated, drift=_BURSTS, whole_step=whole_step)


def _rate(move: Move) -> Rating:
    is_spike = move.change.baseline is not None and move.moved >= move.settings.spike - 1e-9
    return "critical" if is_spike or move.value >= move.settings.critical - 1e-9 else "warning"


def failure_watch(kind: str, measure: Callable[[SourceFacts], Point | None], describe: Callable[[Move], str]) -> Watch:
    """`kind` is its field in `Kinds` and in `WorkerCounts`."""
    return Watch(
        Series(kind, measure, is_share=True, correlation=0, hidden_correlation=1, is_live=True),
        lambda settings, _: failure_size(settings.warning, settings.whole_step),
        describe,
        _rate,
        affected=of_kind(kind),
        name_of=lambda outcome: outcome.error_type if kind == "errors" else outcome.cause,
        causes=() if kind == "errors" else ("rollout_errors",),
        wastes=True,
        spoils_step=True,
        workers=kind,
        is_suspect=True,
    )


def given_causes(move: Move) -> str:
    sentences = []
    for cause, count in [pair for pair in commonest(move.details.names) if pair[0]][:2]:
        part = "all" if count == move.details.affected else f"{count:,}"
        what = f"{CAUSES[cause]} ({cause})" if cause in CAUSES else f"the cause given is {cause}"
        sentences.append(f" In {part} of them{since(move)} {what}.")
    return "".join(sentences)
