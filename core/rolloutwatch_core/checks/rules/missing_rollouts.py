"""`missing_rollouts`: steps have shrunk to a fraction of their size, or a source has stopped arriving."""

from math import exp, log
from typing import Annotated

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import StepContext
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.rule import CheckConfig, Rule, Symptom, doc
from rolloutwatch_core.checks.engine.series import Series, single
from rolloutwatch_core.checks.engine.watch import FALLS, Rating, Size, Watch
from rolloutwatch_core.checks.wording import number, plural
from rolloutwatch_core.schema.settings import Positive, Share

_FEW = 4
"""A step of two groups that loses one may be dynamic sampling, so a smaller loss than this is none."""


class MissingRolloutsConfig(CheckConfig, frozen=True):
    share: Annotated[Share, doc("A step is too small below this share of the usual size.")] = 0.5
    steps: Annotated[Positive, doc("For how many steps in a row it must be that small.")] = 3


def _rate(move: Move) -> Rating:
    """A trainer that sends only the groups that it keeps has fewer as the policy learns."""
    is_filtered = not move.is_abrupt and (move.is_solved() or move.has_learned())
    return "healthy" if is_filtered or exp(move.base) - exp(move.value) < _FEW - 0.5 else "warning"


def _describe(move: Move) -> str:
    size, usual = (round(exp(one.mean)) for one in (move.seen, move.before))
    return f"a step held about {plural(size, 'rollout')}, against {number(usual)} before."


_WATCH = Watch(
    Series("log size", lambda context: single(log(context.step.summary.samples)), of_step=True, is_bounded=False),
    lambda settings, _: Size(by=-log(settings.share), steps=settings.steps),
    _describe,
    _rate,
    FALLS,
    splits="training",
    per_attempt=True,
)


class SourceLeft(Rule[tuple[()]]):
    state_type = tuple[()]

    def advance(self, state: tuple[()], context: StepContext) -> list[Symptom]:
        return [_left(*left, context.step.number) for left in context.left.items() if context.step.is_training]


def _left(source: str, last_step: int, step: int) -> Symptom:
    who = f"Source {source} has sent" if source else "Samples without a source have stopped: there has been"
    return Symptom(
        check="missing_rollouts",
        severity="info",
        source=source or None,
        first_step=last_step + 1,
        raised_at_step=step,
        last_step=step,
        message=f"{who} no rollout since step {last_step}. That is as it should be if you changed the mix.",
    )


CHECK = Check(
    "missing_rollouts",
    settings=MissingRolloutsConfig,
    watches=(_WATCH,),
    rules=(SourceLeft,),
    causes=("rollout_errors", "hung_rollouts"),
)
