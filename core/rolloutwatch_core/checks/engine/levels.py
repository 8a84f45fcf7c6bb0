"""Numbers that have a level rather than a share, such as the reward. Groups are the independent unit, not rollouts."""

from math import inf, sqrt

import msgspec

from rolloutwatch_core.aggregate.groups import GroupCounts
from rolloutwatch_core.aggregate.stats import Stats

PRESUMED_GROUP = 4
_PRESUMED_CORRELATION = 0.5


class Level(msgspec.Struct, frozen=True, gc=False):
    """Means over some groups."""

    groups: float = 0
    mean: float = 0
    square: float = 0
    """Of each rollout's value."""
    group_square: float = 0
    """Of each group's mean."""
    varied: float = 0
    """The share of groups that are not flat."""

    @classmethod
    def of(cls, values: Stats, group_size: float, groups: GroupCounts | None = None) -> "Level":
        """Without the means of its `groups`, siblings are presumed to be half alike."""
        if not values.count:
            return NO_LEVEL
        mean, variance = values.total / values.count, values.squares / values.count
        varied = 1 - groups.flat.count / groups.count if groups and groups.count else 0
        if groups and (means := groups.means).count and groups.members >= values.count:
            count, between = float(means.count), means.squares / means.count
        else:
            count = max(values.count / (group_size or PRESUMED_GROUP), 1)
            between = variance * (_PRESUMED_CORRELATION + (1 - _PRESUMED_CORRELATION) * count / values.count)
        return cls(count, mean, mean * mean + variance, mean * mean + between, varied)

    @property
    def variance(self) -> float:
        return max(self.square - self.mean * self.mean, 0)

    @property
    def group_variance(self) -> float:
        return max(self.group_square - self.mean * self.mean, 0)

    @property
    def error(self) -> float:
        """Of the mean."""
        return sqrt(self.group_variance / self.groups) if self.groups else inf

    def plus(self, later: "Level", groups: float = inf, steps: float = 1) -> "Level":
        """Older groups fade once there are more than so many, and more than so many steps like the later one."""
        if not later.groups:
            return self
        total = min(self.groups + later.groups, max(groups, steps * later.groups))
        weight = later.groups / total
        return Level(
            total,
            self.mean + weight * (later.mean - self.mean),
            self.square + weight * (later.square - self.square),
            self.group_square + weight * (later.group_square - self.group_square),
            self.varied + weight * (later.varied - self.varied),
        )


NO_LEVEL = Level()


class Scale(msgspec.Struct, frozen=True, gc=False):
    """What a source's rewards range over, since few runs pay just 0 and 1."""

    low: float = inf
    top: float = -inf

    @property
    def width(self) -> float:
        return max(self.top - self.low, 0)

    def floor(self, level: Level) -> float:
        """What a failure earns among these groups.

        Penalties put the lowest reward far below that. A mix of successes at the top and failures at one other value
        gives that value away by its mean and variance.
        """
        if self.low >= 0 or level.mean >= self.top:
            return self.low
        implied = level.mean - level.variance / (self.top - level.mean)
        return max(self.low, min(implied, level.mean - 3 * sqrt(level.variance), 0))

    def success(self, level: Level) -> float:
        """From 0 where all fail to 1 where all get the top reward. Rewards that never varied stand in the middle."""
        if not self.width or not level.groups:
            return 0.5
        floor = self.floor(level) if self.top > self.width / 10 else self.low
        return min(max((level.mean - floor) / (self.top - floor), 0), 1)
