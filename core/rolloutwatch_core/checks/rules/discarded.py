"""`discarded`: too many finished rollouts are dropped before training."""

from math import inf
from typing import Annotated

from rolloutwatch_core.aggregate.groups import GroupCounts
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, Stage, doc
from rolloutwatch_core.checks.engine.series import Point, Series, share
from rolloutwatch_core.checks.engine.watch import Rating, Size, Watch
from rolloutwatch_core.checks.measures import FLAT, earning, of_kind
from rolloutwatch_core.schema.settings import Share

_DYNAMIC_SAMPLING = 0.85 / 0.95
"""Of the level: dropping a steady 85% is healthy where 95% warns."""
_NEAR = 0.1


class DiscardedConfig(CheckConfig, frozen=True):
    share: Annotated[Share, doc("A share of dropped rollouts that is enough by itself.")] = 0.95
    rise: Annotated[Share, doc("A rise over the baseline that is enough by itself.")] = 0.2


def _dropped(facts: SourceFacts) -> Point:
    """Dynamic sampling drops whole groups."""
    size, groups = facts.size, facts.groups
    return share(facts.kinds.dropped, size, groups, size / groups * (1 - 1 / groups), size - facts.part.samples)


def _rate(move: Move) -> Rating:
    """Dropping flat groups is the plan. A penalty keeps solved groups from being exactly flat."""
    flat, earned = move.of(FLAT), earning(move)
    dropped_flat = flat.error < inf and move.base >= flat.before - _NEAR
    is_plan = dropped_flat and move.moved - (flat.after - flat.before) < move.settings.rise - _NEAR
    groups = sum([one.part.groups for one in move.sources()], GroupCounts())
    is_all_flat = groups.count > 0 and groups.flat.count / groups.count >= move.latest.mean
    is_learned = move.has_learned() and (not move.is_abrupt or move.value <= earned.after + _NEAR)
    return "healthy" if is_plan or is_all_flat or is_learned or earned.rose(_NEAR) else "warning"


_WATCH = Watch(
    Series("dropped", _dropped, is_share=True, is_live=True, correlation=1),
    lambda settings, _: Size(by=settings.rise, level=settings.share, tolerated=_DYNAMIC_SAMPLING * settings.share),
    lambda move: f"{out_of(move)} were dropped before training.",
    _rate,
    splits="training",
    affected=of_kind("dropped"),
    causes=("rollout_errors",),
    wastes=True,
    spoils_step=True,
)


CHECK = Check(
    "discarded",
    settings=DiscardedConfig,
    watches=(_WATCH,),
    sees=lambda facts: "dropped" in facts.part.reported,
    causes=("update_skipped",),
    stage=Stage.OUTCOME,
)
