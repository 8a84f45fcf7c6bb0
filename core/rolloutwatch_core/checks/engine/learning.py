"""How a source's results have gone, so that every rule can tell learning from breaking in the same way."""

from math import inf, log, sqrt

import msgspec

from rolloutwatch_core.aggregate.stats import Stats
from rolloutwatch_core.aggregate.summary import Slice
from rolloutwatch_core.checks.engine.levels import NO_LEVEL, Level, Scale

_RECENT = 20, 2
_USUAL = 96, 16
"""How far back each average reaches: the larger of so many groups and so many steps."""
_ESTABLISHED_GROUPS = 8
_MERE_PENALTY = -0.5
_FULL_MARKS = 0.75
_LEARNED = 0.08
_PROGRESS = 0.02
_SURE = 2
"""Standard errors."""


class Score(msgspec.Struct, frozen=True, gc=False):
    """The past of the reward, or of an outcome extra, in one source."""

    low: float = inf
    high: float = -inf
    scale: Scale = Scale()
    recent: Level = NO_LEVEL
    usual: Level = NO_LEVEL
    lowest: float = inf
    """What its recent mean has surely been below."""
    first: float = 0
    best: float = -inf
    idle_steps: int = 0
    """Since its usual mean last passed `best`."""
    constant: float | None = None
    """What every rollout of the last step got, if they all got the same."""

    def after(self, level: Level, values: Stats) -> "Score":
        if not level.groups:
            return self
        low, high = min(self.low, values.low), max(self.high, values.high)
        recent, usual = self.recent.plus(level, *_RECENT), self.usual.plus(level, *_USUAL)
        # A step's mean with no rollouts behind it never shows what a failure earns, nor small penalties a success.
        bottom = min(low, 0) if values.count == 1 == usual.groups or self.scale.low < self.low else low
        scale = Scale(bottom, 1 if low > _MERE_PENALTY and high <= 0 else high)
        lowest = min(self.lowest, recent.mean + _SURE * recent.error) if recent.groups >= _ESTABLISHED_GROUPS else inf
        first = recent.mean if self.lowest == inf else self.first
        is_better = self.usual.groups < _USUAL[0] or usual.mean > self.best + _PROGRESS * scale.width
        best, idle_steps = (usual.mean, 0) if is_better else (self.best, self.idle_steps + 1)
        constant = values.low if values.low == values.high else None
        return Score(low, high, scale, recent, usual, lowest, first, best, idle_steps, constant)


class Learning(msgspec.Struct, frozen=True, gc=False):
    reward: Score = Score()
    outcome: Score = Score()
    outcome_name: str = ""
    """The extra that says whether the task was solved, if the source sends one."""
    most_turns: float = 0
    most_calls: float = 0
    """These two are the highest means of any step."""
    fewest_turns: float = inf
    has_quit: bool = False
    """Most rollouts now stop at once, for a reward below 0. A heavy penalty can make that the best one."""

    def after(self, part: Slice, reward: Level, name: str, outcome: Level) -> "Learning":
        turns = sum([taken * count for taken, count in part.turns.items()]) / part.samples
        has_quit = self.most_turns >= 2 and 2 * part.turns.get(1, 0) > part.samples and part.reward.high < 0
        return Learning(
            self.reward.after(reward, part.reward),
            self.outcome.after(outcome, part.extras[name]) if outcome.groups else self.outcome,
            name,
            max(self.most_turns, turns),
            max(self.most_calls, part.tool_calls.total / part.samples),
            min([self.fewest_turns, *filter(None, part.turns)]),
            has_quit and not name,
        )

    @property
    def score(self) -> Score:
        """An outcome says more than a reward, which may hold penalties and pay for form."""
        return self.outcome if self.outcome_name else self.reward

    @property
    def success(self) -> float:
        return 0 if self.has_quit else self.score.scale.success(self.score.recent)

    @property
    def has_learned(self) -> bool:
        score = self.score
        reached = max(score.usual.mean, score.recent.mean - _SURE * score.recent.error)
        return reached - score.lowest > _LEARNED * score.scale.width > 0 and not self.has_quit

    @property
    def is_solved(self) -> bool:
        """Or as nearly so as tasks that cannot be solved allow."""
        return self.score.recent.groups >= _ESTABLISHED_GROUPS and self.success >= 0.75

    @property
    def is_earned(self) -> bool:
        """Its best reward can stand for a solved task. A small one may pay for form alone."""
        return self.outcome_name != "" or not 0 < self.reward.high < _FULL_MARKS

    @property
    def is_at_floor(self) -> bool:
        """Hardly any rollout succeeds. Where rewards are costs, they all lie together, well below the best."""
        score, success = self.score, self.success
        gap = score.scale.top - score.recent.mean
        is_bunched = gap >= 0.15 * score.scale.width > 0 and sqrt(score.recent.variance) < 0.6 * gap
        return success <= 0.3 or (score.scale.top <= score.scale.width / 10 and is_bunched)


class Presence(msgspec.Struct, frozen=True, gc=False):
    """In which of a split's steps a source has had samples, by position."""

    first: int
    last: int
    last_step: int
    steps: int = 1
    longest_gap: int = 1

    def again(self, position: int, step: int) -> "Presence":
        return Presence(self.first, position, step, self.steps + 1, max(self.longest_gap, position - self.last))

    def has_left(self, position: int) -> bool:
        """It has been away for far longer than chance, or its habit, would keep it."""
        away = position - self.last
        rate = self.steps / (self.last - self.first + 2)
        return away >= max(5, 3 * self.longest_gap, -12 / log(1 - rate) if self.steps >= 3 else 100)
