"""The one detector: has a series moved, by a given size and beyond its noise?

It takes many *looks* at a series. Each compares a window of the latest steps with a baseline before it. Short windows
find cliffs, and long ones with a gap before them find slides. Evidence is a log-likelihood ratio, so chance gives
evidence `e` less than once in `exp(e)` looks. Values are scaled so that a bounded series runs from 0 to 1.
"""

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.checks.engine.history import Sums
from rolloutwatch_core.checks.engine.series import Series

TINY = 1e-12
_PRIOR_UNITS = 0.5
"""The presumed correlation between siblings counts as much as this many groups do."""
_PRIOR_STEPS = 2
_BASELINE_UNITS = 8
_BASELINE_STEPS = 2
_BASELINE_STEPS_UNBOUNDED = 5
_WORTH_A_LOOK = 8
"""A squared z-score. Sure changes lie far beyond it."""
_AT_THE_START = 5.5
"""A run begins only once, so chance has few tries at a window that holds all of it."""


class Looks(NamedTuple):
    """Counts of blocks, from the newest. A window ends at `cut`, and its baseline runs from `near` to `far`."""

    cut: Array
    near: Array
    far: Array


class Limits(NamedTuple):
    """`Size`, as an array for each field with an entry for each series."""

    direction: Array
    by: Array
    part: Array
    to: Array
    level: Array
    tolerated: Array

    def beyond(self, base: Array) -> Array:
        """How far from its baseline a series must move."""
        return np.asarray(np.maximum(np.maximum(self.by, self.part * np.abs(base)), self.to - base))

    def reference(self, base: Array) -> Array:
        """What a series at its level must surely exceed. One that was always near it must do more than touch it."""
        return np.minimum(np.maximum(base, self.tolerated), 0.9 * self.level + 0.1 * self.tolerated)


@lru_cache(maxsize=4096)
def looks_at(sizes: tuple[int, ...], shortest: int, *, are_few: bool = False) -> Looks:
    """Each window gets a short baseline, which keeps up with learning, a long one, and one behind a gap.

    Where they `are_few`, a window has one of those in turn, which is enough to tell whether it is worth the rest.
    """
    ages, looks = [0, *accumulate(sizes)], set()
    for cut, steps in enumerate(ages[1:], 1):
        kinds = (0, max(1.5 * steps, shortest)), (2, max(steps, shortest)), (0, 4 * max(steps, shortest))
        for gap, length in [kinds[0] if cut <= 2 else kinds[cut % 2]] if are_few else kinds:
            near = bisect_left(ages, steps + gap * steps)
            near = near if near < len(sizes) else cut
            looks.add((cut, near, min(bisect_left(ages, ages[near] + length), len(sizes))))
    return Looks(*np.array(sorted(looks)).T)


def cumulative(sums: Array) -> Array:
    totals = np.zeros((sums.shape[0], sums.shape[1] + 1, sums.shape[2]))
    sums.cumsum(axis=1, out=totals[:, 1:])
    return totals


def worth_comparing(sums: Array, scale: Array, looks: Looks, limits: Limits, leniency: float) -> Array:
    """A quick test of all series at once, which nearly all fail in nearly every step.

    `sums` has their weights, totals, steps and scatter by block, and `scale` their floors and widths.
    """
    (weight, total), (steps, scatter), (floor, width) = cumulative(sums[:2]), sums[2:], scale
    # The block in which a change began is left out of the noise.
    noise = (scatter.sum(axis=0) - scatter.max(axis=0)) / (steps.sum(axis=0) * width * width + TINY)
    values = (total / (weight + TINY) - floor) / width
    least = leniency * _WORTH_A_LOOK * noise
    is_at_level = values >= np.maximum(limits.level - 1e-9, limits.tolerated + np.sqrt(least / (weight + TINY)))
    cut, near, far = looks
    weights = weight[far] - weight[near] + TINY
    base = ((total[far] - total[near]) / weights - floor) / width
    needed, moved = leniency * limits.beyond(base) - 1e-9, (values[cut] - base) * limits.direction
    is_large = (moved >= needed) & (moved * moved >= least * (1 / (weight[cut] + TINY) + 1 / weights))
    goes_on = (values[1] - base) * limits.direction >= needed / 2
    found: Array = (is_large & goes_on & (weights > TINY)).any(axis=0) | is_at_level[1:].any(axis=0)
    return np.asarray(found & (weight[1] > 0))


def variance_at(mean: Array, series: Series) -> Array:
    """What a bounded value could have at most. The dispersion says what part of that its series has."""
    return np.maximum(mean * (1 - mean), 0) if series.is_bounded else np.ones_like(mean)


class Comparison:
    """Some looks at one series in several sources. Its arrays are by look and source."""

    def __init__(self, totals: Array, looks: Looks, series: Series) -> None:
        self.series = series
        self.window = Sums(*totals[:, looks.cut])
        self.baseline = Sums(*(totals[:, looks.far] - totals[:, looks.near]))
        self.past = Sums(*(totals[:, -1:] - totals[:, looks.cut]))
        self.value, self.base = self._mean(self.window), self._mean(self.baseline)
        self.has_base = (
            (self.baseline.steps >= _BASELINE_STEPS) & (self.baseline.units >= _BASELINE_UNITS)
            if series.is_bounded
            else self.baseline.steps >= _BASELINE_STEPS_UNBOUNDED
        )
        self.dispersion = self._dispersion()

    def evidence_of_change(self) -> Array:
        now, before, value, base = self.window.weight, self.baseline.weight, self.value, self.base
        if self.series.is_bounded:
            pooled = (now * value + before * base) / (now + before + TINY)
            evidence = (now * _divergence(value, pooled) + before * _divergence(base, pooled)) / self.dispersion
        else:  # Student's t, since the noise may be known from just a few steps.
            freedom = np.maximum(self.window.units + self.baseline.units - 2, 1)
            squared = (value - base) ** 2 * now * before / (now + before + TINY) / self.dispersion
            evidence = freedom / 2 * np.log1p(squared / freedom)
        return np.asarray(evidence * self.has_base)

    def evidence_beyond(self, reference: Array) -> Array:
        evidence = self.window.weight * _divergence(self.value, reference) / self.dispersion
        return np.asarray(evidence + _AT_THE_START * ((self.past.weight == 0) & (evidence > _AT_THE_START / 2)))

    def _mean(self, sums: Sums) -> Array:
        mean: Array = sums.total / (sums.weight + TINY)
        return np.minimum(np.maximum(mean, 0), 1) if self.series.is_bounded else mean

    def _dispersion(self) -> Array:
        """The larger of what the groups predict and what the steps before the window have shown."""
        series, window, baseline, past = self.series, self.window, self.baseline, self.past
        size = (window.weight + baseline.weight + TINY) / (window.units + baseline.units + TINY)
        seen, earlier = between_units(window), between_units(baseline)
        steps = np.maximum(past.steps - 1, 0)
        if not series.is_bounded:
            predicted = size * (seen + earlier) / np.maximum(window.units + baseline.units - 2, 1)
            return np.asarray(np.maximum(predicted, past.scatter / (steps + TINY)) + TINY * (1 + self.base**2))
        correlation = np.maximum(series.correlation, series.hidden_correlation * (self.value > 1 - 1e-9))
        presumed = _PRIOR_UNITS * (1 + (size - 1) * correlation)
        most = window.units * variance_at(self.value, series) + _PRIOR_UNITS
        predicted = (size * (seen + earlier) + presumed) / (most + baseline.units * variance_at(self.base, series))
        variance = variance_at(self._mean(past), series)
        prior = predicted
        if series.is_share:  # Failures are few, so the window itself and the other sources help to show their clumps.
            predicted = np.maximum(np.maximum(predicted, (size * seen + presumed) / most), 1)
            shared = past.scatter.sum(axis=1, keepdims=True) / ((steps * variance).sum(axis=1, keepdims=True) + TINY)
            prior = np.maximum(predicted, np.minimum(shared, size))
        weight = _PRIOR_STEPS * variance + (window.steps + TINY) / (window.weight + TINY)
        return np.asarray(np.maximum(predicted, (past.scatter + weight * prior) / (steps * variance + weight)))


def together(evidence: Array, signs: Array, weights: Array) -> Array:
    """Stouffer's sum over sources, so that those which move together are evidence together."""
    scores = (np.sqrt(np.maximum(evidence, 0)) * signs * np.sqrt(weights)).sum(axis=1)
    return np.asarray(np.maximum(scores, 0) ** 2 / (weights.sum(axis=1) + TINY))


def between_units(sums: Sums) -> Array:
    mean = sums.total / (sums.weight + TINY)
    return np.asarray(sums.units * np.maximum(sums.square / (sums.weight + TINY) - mean * mean, 0))


def _divergence(seen: Array, supposed: Array) -> Array:
    """Kullback and Leibler's, between two shares."""
    unseen = 1 - seen
    return np.asarray(
        seen * np.log((seen + TINY) / (supposed + TINY)) + unseen * np.log((unseen + TINY) / (1 - supposed + TINY))
    )
