"""A move that has been found: its sums in each source, which sources it lies in, and when it is over."""

from collections.abc import Collection, Iterable
from math import hypot, inf, log, sqrt
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from rolloutwatch_core.checks.engine.details import Details
from rolloutwatch_core.checks.engine.history import History
from rolloutwatch_core.checks.engine.rule import Symptom
from rolloutwatch_core.checks.engine.series import Point
from rolloutwatch_core.checks.engine.watch import Watch
from rolloutwatch_core.checks.findings import Severity, worst

_SURE = 3.0
"""Standard errors."""
_RECENT_STEPS = 4
_MOST_NAMED = 4
"""More sources than this are one finding, if they are also most of the sources."""


class Count(msgspec.Struct, array_like=True, frozen=True, gc=False):
    weight: float = 0
    total: float = 0
    pending: float = 0

    def __add__(self, other: "Count") -> "Count":
        return Count(self.weight + other.weight, self.total + other.total, self.pending + other.pending)

    @property
    def finished(self) -> float:
        return self.weight - self.pending

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight else 0


class Part(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One source's part in a change. Its counts are in the series' own units, and the rest is scaled."""

    floor: float
    width: float
    base: float
    needed: float
    """How far from `base` it is trouble."""
    dispersion: float
    group_size: float
    before: Count
    seen: Count
    """From the onset to the last affected step."""
    calm: Count = Count()
    """Since then."""
    recent: Count = Count()
    latest: Count = Count()

    def after(self, point: Point | None) -> "Part":
        if point is None:
            return replace(self, latest=Count())
        latest, kept = Count(point.weight, point.total, point.pending), 1 - 1 / _RECENT_STEPS
        recent = Count(kept * self.recent.weight, kept * self.recent.total) + latest
        return replace(self, calm=self.calm + latest, recent=recent, latest=latest)


class Pooled(NamedTuple):
    """Over some sources, each by its weight."""

    weight: float = 0
    base: float = 0
    moved: float = 0
    """In the direction of trouble."""
    needed: float = 0
    dispersion: float = 1

    def error(self, variance: float) -> float:
        return sqrt(self.dispersion * variance / self.weight) if self.weight else inf


def pooled(parts: Iterable[Part], span: str, watch: Watch) -> Pooled:
    """`span` names one of the parts' counts."""
    weight = base = value = needed = dispersion = 0.0
    for part in parts:
        count: Count = getattr(part, span)
        weight += count.weight
        base += count.weight * part.base
        value += (count.total - count.weight * part.floor) / part.width
        needed += count.weight * part.needed
        dispersion += count.weight * part.dispersion
    if not weight:
        return Pooled()
    return Pooled(
        weight, base / weight, watch.direction * (value - base) / weight, needed / weight, dispersion / weight
    )


def variance_between(one: Pooled, watch: Watch) -> float:
    """Halfway between its baseline and its value."""
    middle = one.base + watch.direction * one.moved / 2
    return max(middle * (1 - middle), 0.005) if watch.series.is_bounded else 1


class Change(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    watch: str
    subject: str
    parts: dict[str, Part]
    """By source."""
    severity: Severity = "info"
    position: int
    first_step: int
    raised_at_step: int
    last_step: int
    last_position: int
    worsened_at_step: int = 0
    is_abrupt: bool
    is_from_start: bool
    """It is a slope that the series has been on since its baseline began."""
    is_hint: bool = False
    """It was found with less than its size or evidence, as the possible cause of a harm."""
    baseline: tuple[int, int] | None
    """Its first and last steps. None where the series was at its level with no baseline."""
    calm_steps: int = 0
    details: Details = Details()
    calm_details: Details = Details()
    symptom: Symptom | None = None
    """As it was worded in its last step."""

    def goes_on(self, watch: Watch) -> bool:
        """Whether the steps since the last affected one, this one included, are more like trouble than like health."""
        seen, calm, latest = (pooled(self.parts.values(), span, watch) for span in ("seen", "calm", "latest"))
        if not latest.weight or latest.moved < latest.needed / 2:
            return False
        is_like_it = calm.moved >= max(seen.moved / (3 if watch.series.is_share else 2), calm.needed / 2)
        return is_like_it or any(
            one.moved >= max(one.needed, _SURE * one.error(variance_between(one, watch))) for one in (calm, latest)
        )

    def is_over(self, watch: Watch) -> bool:
        """The steps since the last affected one are surely better, and no trouble by themselves."""
        seen, calm = (pooled(self.parts.values(), span, watch) for span in ("seen", "calm"))
        gained = max(seen.moved, calm.needed) - calm.moved
        if watch.series.is_share:  # It may take whole groups, even if its first steps did not show that.
            size = max(one.group_size for one in self.parts.values())
            seen, calm = seen._replace(dispersion=size), calm._replace(dispersion=size)
        variance = variance_between(seen, watch)
        is_better = gained >= (_SURE + 1) * hypot(calm.error(variance), min(seen.error(variance), seen.moved / 6))
        is_small = calm.moved + calm.error(variance_between(calm, watch)) < calm.needed
        return is_better and (is_small or calm.moved < calm.needed / 2)

    def prolonged(self, step: int, position: int) -> "Change":
        parts = {source: replace(one, seen=one.seen + one.calm, calm=Count()) for source, one in self.parts.items()}
        details = self.details + self.calm_details
        calm = {"calm_steps": 0, "calm_details": Details()}
        return replace(self, parts=parts, last_step=step, last_position=position, details=details, **calm)

    def surely_moved(self, watch: Watch) -> float:
        """The farthest that it has surely gone, in all its steps or lately."""
        spans = [pooled(self.parts.values(), span, watch) for span in ("seen", "recent", "latest")]
        return max([one.moved - _SURE * one.error(variance_between(one, watch)) for one in spans])

    def resumed(self, step: int, position: int) -> "Change":
        """It is forgotten unless the steps after the resume show it too."""
        parts = {
            source: Part(
                one.floor, one.width, one.base, one.needed, one.dispersion, one.group_size, one.before, Count()
            )
            for source, one in self.parts.items()
        }
        anew = {"details": Details(), "calm_details": Details(), "symptom": None}
        return replace(self, parts=parts, first_step=step, position=position, last_position=position - 1, **anew)


def joined(changes: list[Change], watch: Watch, history: History) -> Change:
    """As one, with every source counted from the earliest onset. The first must be of this step."""
    blocks = history.blocks_since(min(one.position for one in changes))
    counts = history.sums()[[0, 1, 4], :blocks].sum(axis=1).T.tolist()
    parts = {
        source: replace(
            part, seen=Count(*counts[history.columns[watch.series.name, one.subject, source]]), calm=Count()
        )
        for one in changes
        for source, part in one.parts.items()
    }
    return replace(
        changes[0],
        parts=parts,
        position=history.blocks[blocks - 1].position,
        first_step=history.blocks[blocks - 1].first_step,
        raised_at_step=min(one.raised_at_step for one in changes),
        severity=worst(*[one.severity for one in changes]),
        baseline=None,
    )


def worst_hit(parts: dict[str, Part], watch: Watch) -> str:
    each = {source: pooled([part], "seen", watch) for source, part in parts.items() if part.seen.weight}
    return max(each, key=lambda source: each[source].weight * each[source].moved)


def culprits(parts: dict[str, Part], watch: Watch, doubt: float = 0) -> Collection[str] | None:
    """The sources that a change lies in, or None if it may be general. `doubt` is further evidence to ask for."""
    each = {source: pooled([part], "seen", watch) for source, part in parts.items() if part.seen.weight}
    if len(each) < 2:
        return None
    scores = {source: one.moved / one.error(variance_between(one, watch)) for source, one in each.items()}
    best = max(scores, key=scores.__getitem__)
    hit = [one for one in each if one == best or (scores[one] >= _SURE and each[one].moved >= each[one].needed / 2)]
    if len(hit) == len(each) or len(hit) > max(_MOST_NAMED, len(each) / 2):
        return None
    inside = pooled([parts[source] for source in hit], "seen", watch)
    rest = pooled([parts[source] for source in each if source not in hit], "seen", watch)
    variance = variance_between(inside, watch)
    # A share rises by so many points in every source, and a level by so much of what each had to lose.
    expected = inside.moved * (1 if watch.series.is_share else rest.needed / inside.needed)
    unlike_them = max(expected - rest.moved, 0) ** 2 / (inside.error(variance) ** 2 + rest.error(variance) ** 2)
    unlike_before = (max(rest.moved, 0) / rest.error(variance_between(rest, watch))) ** 2
    return hit if (unlike_them - unlike_before) / 2 > log(len(each)) + 1 + doubt else None
