"""`extras_missing`: a reward component that a source always sent is now often absent."""

from typing import Annotated

from msgspec import Meta

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, doc
from rolloutwatch_core.checks.engine.series import Point, Series, of_rollouts
from rolloutwatch_core.checks.engine.watch import Rating, Size, Watch
from rolloutwatch_core.schema.settings import Share

_ESTABLISHED_AFTER = 32
_ESTABLISHED_AFTER_GROUPS = 16
"""Without sources, tasks with different keys share one slice, and siblings prove no more than one of them does."""


class ExtrasMissingConfig(CheckConfig, frozen=True):
    established: Annotated[Share, doc("An extra on this share of samples is expected.")] = 0.99
    present: Annotated[float, Meta(gt=0, lt=1), doc("It must stay on this share of them.")] = 0.9


def _lacking(facts: SourceFacts) -> dict[str, Point]:
    """A rollout that raised, was cancelled or has no reward is not expected to have its components."""
    part, kinds = facts.part, facts.kinds
    if (graded := part.samples - kinds.errors - kinds.cancelled - kinds.missing_alone) <= 0:
        return {}
    counts = dict.fromkeys(facts.subjects.get(_LACKING.name, ()), 0)
    counts |= {name: values.count - part.extras_on_errors.get(name, 0) for name, values in part.extras.items()}
    return {name: of_rollouts(max(graded - count, 0), facts) for name, count in counts.items()}


def _rate(move: Move) -> Rating:
    least = [_ESTABLISHED_AFTER_GROUPS * one.group_size for one in move.sources() if not one.source]
    is_established = move.base <= 1 - move.settings.established + 1e-9
    return "warning" if is_established and move.before.weight >= max([_ESTABLISHED_AFTER, *least]) else "undecided"


_LACKING: Series = Series("lacking extra", _lacking, is_share=True, is_live=True, correlation=0.25)
_WATCH = Watch(
    _LACKING,
    lambda settings, _: Size(by=(1 - settings.present) / 2, to=1 - settings.present),
    lambda move: f"{out_of(move)} lacked {move.subject}, which used to be in their extras.",
    _rate,
)


CHECK = Check("extras_missing", settings=ExtrasMissingConfig, watches=(_WATCH,), sees=lambda facts: facts.part.extras)
