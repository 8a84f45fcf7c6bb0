"""`no_learning_signal`: rewards no longer differ, so there is no advantage to learn from."""

from collections.abc import Iterable, Iterator
from math import inf, isfinite, log
from typing import Annotated

from rolloutwatch_core.aggregate.stats import Stats
from rolloutwatch_core.checks.engine.change import pooled
from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.condition import Condition, Sighting, Streak
from rolloutwatch_core.checks.engine.facts import SourceFacts, StepContext
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import out_of
from rolloutwatch_core.checks.engine.rule import CheckConfig, Stage, doc
from rolloutwatch_core.checks.engine.series import Point, Series
from rolloutwatch_core.checks.engine.watch import FALLS, RISES, Rating, Size, Watch
from rolloutwatch_core.checks.findings import Severity
from rolloutwatch_core.checks.measures import FLAT, OUTCOME, REWARD, earning, finished, reward_change
from rolloutwatch_core.checks.wording import number, percent, plural
from rolloutwatch_core.schema.settings import Positive, Share

_HARD_TASK = 0.85 / 0.98
"""Of the level: 85% of groups flat is healthy where 98% warns."""
_ABRUPT_FROM = 0.6
"""Flat groups are critical only if they came suddenly, from a share under this."""
_ENOUGH = 12.0
_PATIENCE = 16
"""However rare other rewards were, a constant one is a finding after this many times `constant_samples`."""
_COLLAPSED, _NOISY = 0.2, 1.3
_AT_TOP = 0.85
_SETTLED_STEPS = 10
_LOST = 0.7
"""Where less than this is left of the reward, `reward_drop` says more."""
_CAUSES = ("rollout_errors", "empty_responses")


class NoLearningSignalConfig(CheckConfig, frozen=True):
    flat_share: Annotated[Share, doc("The share of groups that must be flat.")] = 0.98
    groups: Annotated[Positive, doc("The fewest groups over which that share is taken.")] = 256
    constant_samples: Annotated[Positive, doc("The fewest samples in a row that must have one reward.")] = 256


def _is_success(facts: SourceFacts) -> bool:
    """Groups go flat as their tasks are learned, and stay so where the rest cannot be."""
    learning = facts.learning
    if facts.reward.groups >= 8 and learning.reward.scale.success(facts.reward) <= 0.05:
        return False
    return learning.is_earned and (learning.is_solved or (learning.has_learned and learning.success >= 0.2))


def _place(rewards: Stats, sources: Iterable[SourceFacts]) -> str:
    """Where flat rewards lie. A reward that never passes 0 shows no success."""
    known = [
        value for one in sources for value in (one.learning.reward.low, one.learning.reward.high) if isfinite(value)
    ]
    low, high = min(known, default=0), max(known, default=0)
    low, high = (low, high) if low < high else (min(low, 0), max(high, 1))
    place = (rewards.mean - low) / (high - low)
    at = f"at {number(rewards.low)}" if rewards.low == rewards.high else f"at {number(rewards.mean)} on average"
    if place <= 0.1 or rewards.high <= 0:
        return f"all-fail, {at}" if place <= 0.1 else f"never above 0, {at}"
    return f"all-pass, {at}" if place >= 0.9 else f"neither all-fail nor all-pass, {at}"


def _rate_flat(move: Move) -> Rating:
    if sum([one.part.samples * (1 if _is_success(one) else -1) for one in move.sources()]) > 0:
        return "healthy"
    return "critical" if move.change.baseline and move.before.mean < _ABRUPT_FROM else "warning"


def _describe_flat(move: Move) -> str:
    flat = sum([one.part.groups.flat for one in move.sources()], Stats())
    return f"{out_of(move, 'groups')} were flat, so they give no advantage: {_place(flat, move.sources())}."


def _constant(facts: SourceFacts) -> Sighting:
    """On a hard task 256 failures in a row are mere chance, so the stretch must be unlikely for this source too."""
    reward, earlier = facts.part.reward, facts.earlier.reward
    if reward.low < reward.high or earlier.constant not in (None, reward.low) or _is_success(facts):
        return Sighting(holds=False)
    usual, reach = earlier.usual, max(earlier.high - reward.low, reward.low - earlier.low)
    differing = (usual.variance + (usual.mean - reward.low) ** 2) / reach**2 if reach > 1e-100 else 1
    evidence = -facts.reward.groups * log(1 - 0.8 * min(max(differing, usual.varied), 1)) if reach > 0 else _ENOUGH
    has_jumped = abs(reward.low - earlier.recent.mean) >= 0.18 * facts.learning.reward.scale.width > 0
    is_abrupt = has_jumped and earlier.recent.groups >= 8 and not facts.learning.has_quit
    return Sighting(True, reward.low, reward.count, evidence, is_abrupt=is_abrupt)


def _constant_source(_: NoLearningSignalConfig, facts: SourceFacts) -> Iterator[Sighting]:
    if facts.part.reward.count and len(facts.step.summary.sources) > 1:
        yield _constant(facts)


def _constant_step(_: NoLearningSignalConfig, context: StepContext) -> Iterator[Sighting]:
    scored = [one for one in context.sources if one.part.reward.count]
    judged = [one for one in scored if not context.step.settings_for("no_learning_signal", one.source).mute]
    if each := list(map(_constant, judged)):
        holds, values, counts, evidence, __, abrupt = zip(*each, strict=True)
        yield Sighting(all(holds), values[0], sum(counts), sum(evidence), is_abrupt=any(abrupt))


def _rate_constant(settings: NoLearningSignalConfig, streak: Streak, _: Sighting) -> Severity | None:
    least = settings.constant_samples * (1 if streak.evidence >= _ENOUGH else _PATIENCE)
    return None if streak.count < least else "critical" if streak.is_abrupt else "warning"


def _describe_constant(count: int, sources: list[SourceFacts]) -> str:
    rewards = sum([one.part.reward for one in sources], Stats())
    what = "one constant reward"
    if rewards.low < rewards.high:
        what = f"a reward that was constant within their source, from {number(rewards.low)} to {number(rewards.high)}"
    return f"{count:,} of {count:,} rollouts got {what}, so every group is flat: {_place(rewards, sources)}."


def _rate_top(move: Move) -> Rating:
    """In doubt it is learning, since success must never page. A jump shows within as few groups as can prove it."""
    needed = _ENOUGH / -log(min(max(move.base, 0) + 0.15, 0.95))
    sources = list(move.sources())
    is_misleading = any(one.learning.has_quit or one.learning.outcome_name != move.subject for one in sources)
    if not move.is_sudden(2 * needed) or is_misleading or move.was_moving() or move.follows_trouble():
        return "healthy"
    # Successes need not all earn the same.
    value, latest = move.base + move.pooled.moved, pooled(move.change.parts.values(), "latest", move.watch)
    scales = [(one.part.reward.low, one.learning.reward.scale) for one in sources]
    none_failed = all(low > scale.top - 0.3 * scale.width for low, scale in scales)
    is_at_top = value >= 0.97 or (none_failed and value >= max(_AT_TOP, latest.base + latest.moved - 0.03))
    return "critical" if move.groups >= needed and is_at_top else "undecided"


def _describe_top(move: Move) -> str:
    is_paid = all(one.learning.score.high > 0 for one in move.sources())
    what = "suddenly succeeds" if is_paid else "suddenly gets the best reward yet seen"
    rollouts, before = plural(round(move.seen.weight), "rollout"), percent(move.base)
    return f"nearly every one of {rollouts} {what}, where about {before} did before. That is how a broken grader looks."


def _spread(facts: SourceFacts) -> Point | None:
    """A length penalty keeps groups from being exactly flat, so the deviation within them is watched too."""
    spread, width = facts.part.groups.spread, facts.learning.reward.scale.width
    if not spread.count:
        return None
    return Point(spread.count, spread.total, spread.count, spread.squares + spread.total * spread.mean, 0, 0, width / 2)


def _rate_collapse(move: Move) -> Rating:
    """The spread follows the reward as that nears either end, and as a policy settles on what it has learned."""
    earned = earning(move)
    if not 0.2 <= earned.after <= 0.85:
        return "healthy"
    if move.recent.total == 0 and move.steps <= _SETTLED_STEPS and move.of(FLAT).before < 0.5:
        return "critical"
    if earned.after > 0.7 or earned.rose(0.05, 0) or earned.fell(0.1, 0) or move.was_moving(REWARD, RISES):
        return "healthy"
    is_known = sum(part.before.weight for part in move.change.parts.values()) >= move.settings.groups / 4
    return (
        "warning"
        if is_known and move.steps >= _SETTLED_STEPS and move.value <= 1.5 * _COLLAPSED * move.base
        else "undecided"
    )


def _rate_noise(move: Move) -> Rating:
    """Under a grader that ignores the rollout, prompts no longer differ: groups' means vary only as chance has it."""
    reward, spread = move.of(REWARD), move.of(_SPREAD)
    if (reward.rose(0.05) and not move.is_sudden()) or move.follows_trouble() or reward.after < _LOST * reward.before:
        return "healthy"
    siblings = max(next(move.sources()).group_size - 1, 1)
    before, after = (
        4 * between * siblings / (mean * mean + variance + 1e-12)
        for between, mean, variance in zip(reward.between, spread[:2], spread.between, strict=True)
    )
    return "warning" if before > 4 and after < min(2, before / 3) and reward.before > 0.2 else "undecided"


def _describe_spread(move: Move) -> str:
    spreads = f"now differ by about {number(move.seen.mean)}, against {number(move.before.mean)} before"
    if move.watch.direction == RISES:
        meaning = "Easy and hard prompts now earn alike, which is how a grader looks that has turned to noise."
    else:
        meaning = "The grader no longer tells rollouts apart, or the policy no longer explores."
    return f"rewards within a group {spreads}.{reward_change(move)} {meaning}"


def _flat_size(settings: NoLearningSignalConfig, _: str) -> Size:
    return Size(by=inf, level=settings.flat_share, tolerated=_HARD_TASK * settings.flat_share, weight=settings.groups)


_SPREAD = Series("spread", _spread, correlation=1)
_TOP = Watch(REWARD, lambda *_: Size(by=0.35, to=_AT_TOP), _describe_top, _rate_top, splits="training")
_WATCHES = (
    Watch(FLAT, _flat_size, _describe_flat, _rate_flat, RISES, "training", finished, causes=_CAUSES, wastes=True),
    _TOP,
    _TOP._replace(series=OUTCOME),
    Watch(_SPREAD, lambda *_: Size(by=0.05, part=1 - _COLLAPSED), _describe_spread, _rate_collapse, FALLS, "training"),
    Watch(_SPREAD, lambda *_: Size(by=0.1, part=_NOISY - 1, steps=2), _describe_spread, _rate_noise, RISES, "training"),
)
_CONDITIONS = (
    Condition(
        _constant_step,
        _rate_constant,
        lambda _, streak, __, context: _describe_constant(streak.count, context.sources),
        of_step=True,
        may_creep=True,
    ),
    Condition(
        _constant_source,
        _rate_constant,
        lambda _, streak, __, context: _describe_constant(streak.count, context.sources),
        may_creep=True,
    ),
)


CHECK = Check(
    "no_learning_signal",
    can_be_critical=True,
    settings=NoLearningSignalConfig,
    watches=_WATCHES,
    conditions=_CONDITIONS,
    sees=lambda facts: facts.part.reward.count,
    stage=Stage.OUTCOME,
    spoils_policy=True,
)
