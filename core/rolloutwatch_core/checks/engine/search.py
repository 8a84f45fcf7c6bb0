"""Runs the detector on one watched series, and turns what it finds into the parts of a change."""

from math import inf
from typing import NamedTuple

import numpy as np

from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.checks.engine.change import Count, Part
from rolloutwatch_core.checks.engine.detector import TINY, Comparison, Limits, Looks, cumulative, together, variance_at
from rolloutwatch_core.checks.engine.history import History, Sums
from rolloutwatch_core.checks.engine.track import Onset, Track
from rolloutwatch_core.checks.engine.watch import Size, Watch

_DRIFT_STEPS, _WANDER_STEPS = 16, 32
"""Windows longer than these average out a presumed drift, and the wandering that the blocks have shown."""


class Found(NamedTuple):
    onset: Onset
    baseline: range
    """Its blocks. It is empty where the series is at its level with no baseline."""
    is_from_start: bool
    window: int
    """The blocks that showed it. For a slope they are the later part."""


def scale_of(history: History, columns: Array) -> Array:
    """Each column's floor and width."""
    floor, top = history.bounds().take(columns, axis=1)
    return np.array((floor, np.where(top > floor, top - floor, 1)))


def scaled_sums(history: History, columns: Array) -> tuple[Array, Array, Array]:
    """By field, block and column, with each column's floor and width."""
    sums, (floor, width) = history.sums()[:, :, columns], scale_of(history, columns)
    weight, total, _, square, _, _, scatter = sums
    square -= floor * (2 * total - floor * weight)
    total -= floor * weight
    total /= width
    square /= width * width
    scatter /= width * width
    return sums, floor, width


class Search:
    """`sums` have a column for each source, and end where its baseline begins. `harmless` ends at its last harm."""

    def __init__(self, watch: Watch, size: Size, sizes: tuple[int, ...], sums: Array, harmless: Array) -> None:
        self._watch, self._size, self._sizes = watch, size, sizes
        self._sums, self._harmless, self._totals = sums, harmless, cumulative(sums)
        self._limits = Limits(*np.array([watch.direction, *size[:5]]))

    def find(self, looks: Looks, needed: float, leniency: float = 1, fewest_units: float = 2) -> Found | None:
        """The look with the most evidence, of one source or of all together, if that is enough."""
        limits, look = self._limits, Comparison(self._totals, looks, self._watch.series)
        tests = []
        if self._size.by < inf:
            distance = leniency * limits.beyond(look.base)
            tests.append((look.evidence_of_change(), look.base, distance, look.window.weight * look.has_base, False))
        if self._size.level < inf and leniency == 1:
            base = limits.reference(look.base * look.has_base)
            tests.append((look.evidence_beyond(base), base, limits.level - base, look.window.weight, True))
        candidates = []
        for evidence, base, distance, weights, is_level in tests:
            moved = self._watch.direction * (look.value - base)
            columns = evidence, weights * (moved - distance + 1e-9), weights, look.window.units * (weights > 0)
            if weights.shape[1] > 1:
                whole = together(evidence, np.sign(moved), weights / look.dispersion)
                sums = whole, *(one.sum(axis=1) for one in columns[1:])
                columns = tuple(map(np.column_stack, zip(columns, sums, strict=True)))  # type: ignore[assignment]
            evidence, excess, weight, units = columns
            evidence = evidence * ((excess >= 0) & (weight >= self._size.weight) & (units >= fewest_units))
            for column, at in enumerate(evidence.argmax(axis=0).tolist()):
                if evidence[at, column] >= needed:
                    own = weights[at] * (column == np.arange(weights.shape[1]) if column < weights.shape[1] else 1)
                    candidates.append((is_level, -evidence[at, column], at, own, base[at], distance[at]))
        for is_level, evidence, at, weights, base, distance in sorted(candidates, key=lambda one: one[:2]):
            cut, near, far = (int(one[at]) for one in looks)
            shares = weights / weights.sum()
            track = self._track(self._sums, look, at, base, weights > 0)
            moved = float(shares @ (self._watch.direction * (look.value[at] - base)))
            steps, far_enough = int(track.sizes[:cut].sum()), float(shares @ distance)
            lasting = 1 if leniency < 1 else self._size.steps
            if not track.has_stayed(far_enough / 2 if lasting == 1 else far_enough, lasting):
                continue
            shown = self._track(self._harmless, look, at, base, weights > 0).wander(near)
            spans = steps, int(track.sizes[near:far].sum())
            wander = shown * sum([_WANDER_STEPS / max(span, _WANDER_STEPS) for span in spans])
            wander = max(wander, (self._size.drift * float(shares @ base)) ** 2 * min(_DRIFT_STEPS / steps, 1))
            if needed * (1 / -evidence + 2 * wander / moved**2) <= 1:
                return self._dated(track, Onset(cut, True) if is_level else track.onset(far), cut, near, far)
        return None

    def parts(self, found: Found, floor: Array, width: Array) -> list[Part | None]:
        """For each source. One without a baseline has no part, unless a share's can be presumed."""
        series, limits, cut = self._watch.series, self._limits, found.onset.blocks
        looks = Looks(*np.array([[cut, 1], [found.baseline.start] * 2, [found.baseline.stop] * 2]))
        look = Comparison(self._totals, looks, series)
        window, baseline, is_known = look.window, look.baseline, look.baseline.weight[0] > 0
        presumed = baseline.total[0].sum() / baseline.weight[0].sum() if is_known.any() else limits.tolerated
        base = np.where(is_known, look.base[0], presumed)
        base = np.minimum(base, limits.reference(base)) if self._size.level < inf else base
        needed = np.minimum(limits.beyond(base), limits.level - base) + TINY
        size = (window.weight + baseline.weight)[0] / (window.units + baseline.units + TINY)[0]
        dispersion = look.dispersion[0] if series.is_bounded else look.dispersion.min(axis=0)  # A slope is no noise.
        figures = np.array((floor, width, base, needed, dispersion, size)).T.tolist()

        def counts(sums: Sums) -> list[Count]:
            table = np.array((sums.weight[0], sums.total[0] * width + sums.weight[0] * floor, sums.pending[0]))
            return [Count(*row) for row in table.round(9).T.tolist()]

        recent, latest = (counts(Sums(*self._totals[:, at : at + 1])) for at in (found.window, 1))
        calm = [Count()] * len(figures)
        has_part = is_known | series.is_share
        rows = zip(figures, counts(baseline), counts(window), calm, recent, latest, strict=True)
        return [Part(*own, *spans) if has else None for (own, *spans), has in zip(rows, has_part, strict=True)]

    def _track(self, sums: Array, look: Comparison, at: int, base: Array, members: Array) -> Track:
        blocks = Sums(*sums[:, :, members])
        weights = blocks.weight.sum(axis=1)
        moved = self._watch.direction * (blocks.total - blocks.weight * base[members]).sum(axis=1) / (weights + TINY)
        middle = 0.75 * base + 0.25 * look.value[at]
        variances = blocks.weight @ (look.dispersion[at] * variance_at(middle, self._watch.series))[members]
        return Track(np.array(self._sizes), blocks.steps.max(axis=1), moved, weights**2 / (variances + TINY**2))

    def _dated(self, track: Track, onset: Onset, cut: int, near: int, far: int) -> Found:
        """The baseline of a slope is what came before it."""
        known = np.flatnonzero(track.precision)
        blocks = int(known[known < onset.blocks][-1]) + 1
        start = max(near, blocks) if not onset.is_abrupt or near <= blocks else blocks
        stop = min(max(far, start + 2), int(known[-1]) + 1)
        is_from_start = not onset.is_abrupt and track.steps[blocks:].sum() < max(3, track.steps[:blocks].sum() / 4)
        window = blocks if onset.is_abrupt else min(cut, (blocks + 1) // 2 + 2, blocks)
        return Found(Onset(blocks, onset.is_abrupt), range(min(start, stop), stop), bool(is_from_start), window)
