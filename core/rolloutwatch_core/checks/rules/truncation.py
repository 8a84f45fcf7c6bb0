"""`truncation`: rollouts are cut off by a length limit."""

from typing import Annotated

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.phrases import names_of, out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, Stage, doc
from rolloutwatch_core.checks.engine.series import Point, Series, of_rollouts
from rolloutwatch_core.checks.engine.watch import Size, Watch
from rolloutwatch_core.checks.measures import of_kind
from rolloutwatch_core.schema.settings import Share


class TruncationConfig(CheckConfig, frozen=True):
    share: Annotated[Share, doc("A share of truncated rollouts that is enough by itself.")] = 0.5
    rise: Annotated[Share, doc("A rise over the baseline that is enough by itself.")] = 0.2


def _truncated(facts: SourceFacts) -> Point | None:
    return of_rollouts(facts.kinds.truncated, facts) if facts.kinds.with_reason else None


_WATCH = Watch(
    Series("truncated", _truncated, is_share=True, is_live=True),
    lambda settings, _: Size(by=settings.rise, level=settings.share, tolerated=settings.share / 2),
    lambda move: f"{out_of(move)} were cut off by a length limit ({names_of(move)}).",
    affected=of_kind("truncated"),
    name_of=lambda outcome: outcome.stop_reason,
    wastes=True,
    is_suspect=True,
)


CHECK = Check(
    "truncation",
    settings=TruncationConfig,
    watches=(_WATCH,),
    sees=lambda facts: facts.kinds.with_reason,
    stage=Stage.BEHAVIOUR,
)
