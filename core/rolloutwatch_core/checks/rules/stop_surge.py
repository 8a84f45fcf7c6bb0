"""`stop_surge`: a stop reason that is no success has become much more common."""

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated

from rolloutwatch_core.aggregate.summary import UNKNOWN_REASON, Outcome
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.facts import SourceFacts
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import names_of, out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, Stage, doc
from rolloutwatch_core.checks.engine.series import Point, Series, of_rollouts
from rolloutwatch_core.checks.engine.watch import Rating, Size, Watch
from rolloutwatch_core.schema.settings import Share

_FAILING = (
    "*time*out*", "*time*limit*", "*deadline*", "*error*", "*exception*", "*crash*", "*killed*", "oom", "*memory*",
    "*filter*", "*refus*", "*invalid*", "*malformed*", "*unavailable*", "*rate*limit*",
)  # fmt: skip
_NORMAL = (
    "*stop*", "*complete*", "*done*", "*finish*", "*final*", "*submit*", "*answer*", "*success*", "*solved*", "*end*",
    "*terminat*", "*eos*", "*correct*", "*wrong*", "fail*", "*pass*", "won", "win", "los[set]", "*tool_call*",
)  # fmt: skip
_POOR = 0.25


class StopSurgeConfig(CheckConfig, frozen=True):
    rise: Annotated[Share, doc("How far the share of such stops must rise over the baseline.")] = 0.2
    critical: Annotated[Share, doc("The rise that is critical, if those rollouts earn little.")] = 0.35
    failing: Annotated[tuple[str, ...], doc("Stop reasons, as globs, that are never a success.")] = _FAILING
    normal: Annotated[tuple[str, ...], doc("Ordinary endings. So is any other that has earned a good reward.")] = (
        _NORMAL
    )


@lru_cache(maxsize=1024)
def _subject_of(settings: StopSurgeConfig, reason: str) -> str | None:
    """Failing reasons count together, under no name, and each unlisted one by itself. None for an ordinary ending."""
    name = reason.lower()
    if any(fnmatchcase(name, glob.lower()) for glob in settings.failing):
        return ""
    return (
        None if name == UNKNOWN_REASON or any(fnmatchcase(name, glob.lower()) for glob in settings.normal) else reason
    )


def _subject(outcome: Outcome, facts: SourceFacts) -> str | None:
    kinds = facts.step.classify(outcome)
    if kinds.errors or kinds.cancelled or kinds.truncated or kinds.capped:
        return None
    return _subject_of(facts.step.settings_for("stop_surge", facts.source), outcome.stop_reason)


def _measure(facts: SourceFacts) -> dict[str, Point]:
    counts = {"": 0} if facts.kinds.with_reason else {}
    for outcome, tally in facts.part.outcomes.items():
        if (subject := _subject(outcome, facts)) is not None:
            counts[subject] = counts.get(subject, 0) + tally.samples
    return {subject: of_rollouts(count, facts) for subject, count in counts.items()}


def _rate(move: Move) -> Rating:
    """It does not wait for `reward_drop` to be critical, which would be a second page."""
    scale, paid = next(move.sources()).learning.reward.scale, move.details.reward
    if move.subject:
        is_ordinary = move.base >= 0.1 or (paid.count and scale.width and paid.high >= scale.top - scale.width / 4)
        return "healthy" if is_ordinary else "warning"
    is_poor = not paid.count or paid.mean - scale.low <= _POOR * scale.width
    return "critical" if is_poor and move.moved >= move.settings.critical else "warning"


_WATCH = Watch(
    Series("stops", _measure, is_share=True, is_live=True, from_zero=True),
    lambda settings, _: Size(by=settings.rise),
    lambda move: f"{out_of(move)} stopped for {names_of(move)}.",
    _rate,
    affected=lambda move, facts, outcome, tally: tally.samples * (_subject(outcome, facts) == move.subject),
    name_of=lambda outcome: outcome.stop_reason,
    is_suspect=True,
)


CHECK = Check(
    "stop_surge",
    can_be_critical=True,
    settings=StopSurgeConfig,
    watches=(_WATCH,),
    sees=lambda facts: facts.kinds.with_reason,
    stage=Stage.BEHAVIOUR,
)
