"""`turn_limit`: rollouts run into the turn cap."""

from math import inf
from typing import Annotated

from rolloutwatch_core.aggregate.stats import Stats
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import names_of, out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, Stage, doc
from rolloutwatch_core.checks.engine.series import Point, Series, of_rollouts
from rolloutwatch_core.checks.engine.watch import Rating, Size, Watch
from rolloutwatch_core.checks.measures import earning, of_kind
from rolloutwatch_core.schema.settings import Share

_NEARLY_NONE = 0.02
_POOR = 0.3
"""Of the source's range of rewards."""
_FEWEST_UNPAID = 64


class TurnLimitConfig(CheckConfig, frozen=True):
    share: Annotated[Share, doc("The share of rollouts that must reach the cap.")] = 0.5
    rise: Annotated[Share, doc("How far that share must also be over the baseline.")] = 0.2
    unrewarded_share: Annotated[Share, doc("A share that is enough, if they earn little.")] = 0.9


def _capped(facts: SourceFacts) -> Point | None:
    """A cap of one turn is how some runs say "single-turn"."""
    part = facts.part
    applies = facts.kinds.with_reason and ("turns" not in part.reported or max(part.turns, default=2) > 1)
    return of_rollouts(facts.kinds.capped, facts) if applies else None


def _unpaid(facts: SourceFacts) -> Point | None:
    """A fixed-horizon game always reaches the cap too, but is paid there, or pays in costs that the policy lowers."""
    if (capped := _capped(facts)) is None or 2 * capped.total < facts.part.samples:
        return capped
    outcomes, learning = facts.part.outcomes.items(), facts.learning
    reward = sum([tally.reward for outcome, tally in outcomes if facts.step.classify(outcome).capped], Stats())
    scale = learning.reward.scale
    is_nothing = reward.low <= 0 and reward.mean - reward.low <= _NEARLY_NONE * (reward.high - reward.low)
    is_poor = scale.top <= 0 or reward.high <= scale.low + _POOR * scale.width
    is_unpaid = reward.count and (is_nothing or (is_poor and not (learning.has_learned and learning.success > 0.4)))
    return capped if is_unpaid else of_rollouts(0, facts)


def _rate_rise(move: Move) -> Rating:
    """A policy that is learning a hard task comes to persist at it, and one that is broken hardly ever stops."""
    is_known = move.base >= move.settings.rise or not move.context.step.is_training
    is_habit = is_known and move.value < move.settings.unrewarded_share
    is_early = move.context.step.position < 100 and earning(move).rose(errors=2 if move.is_sudden() else 0)
    is_learning = is_early or move.has_learned()
    return "info" if is_learning and (is_habit or move.value < 0.75) else "warning"


_RISE = Watch(
    Series("capped", _capped, is_share=True, is_live=True),
    lambda settings, _: Size(by=settings.rise, to=settings.share),
    lambda move: f"{out_of(move)} ran into the turn cap ({names_of(move)}).",
    _rate_rise,
    affected=of_kind("capped"),
    name_of=lambda outcome: outcome.stop_reason,
    wastes=True,
    is_suspect=True,
)
_UNPAID = _RISE._replace(
    series=Series("capped and unpaid", _unpaid, is_share=True, is_live=True, correlation=0.25),
    size=lambda settings, _: Size(
        by=inf, level=settings.unrewarded_share, tolerated=0.6 * settings.unrewarded_share, weight=_FEWEST_UNPAID
    ),
    describe=lambda move: f"{out_of(move)} ran into the turn cap ({names_of(move)}) and earned little or nothing.",
    rate=lambda _: "warning",
)


CHECK = Check(
    "turn_limit",
    settings=TurnLimitConfig,
    watches=(_RISE, _UNPAID),
    sees=lambda facts: facts.kinds.with_reason,
    stage=Stage.BEHAVIOUR,
)
