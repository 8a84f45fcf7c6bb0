"""A suspect series, block by block: how much it has wandered before, and when its change began."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.checks.engine.detector import TINY

_SLOPES = np.array([0.5, 1, 2])[:, None, None]
"""The powers of the slopes that are fitted: one that levels off, a straight one, and one that steepens."""
_ABSORBED = 3
"""The fit takes up about two thirds of the wandering of a short past."""
_CLIFF_BONUS = 3.0
"""A slope must fit better by this much of chi-squared, since there are more of them to choose from."""


class Onset(NamedTuple):
    blocks: int
    """How many of the newest lie after it."""
    is_abrupt: bool


class Track(NamedTuple):
    """By block, the newest first, and summed over the sources that are judged together."""

    sizes: Array
    steps: Array
    """Those in which it had a value."""
    moved: Array
    """From the baseline, in the direction of trouble."""
    precision: Array
    """One over the variance that sampling alone gives. It is 0 for a block without a value."""

    def has_stayed(self, beyond: float, steps: int) -> bool:
        """Whether each of the latest so many steps had moved that far."""
        counted = (self.steps > 0) & (self.steps.cumsum() - self.steps < steps)
        return bool(self.steps.sum() >= steps and (self.moved[counted] >= beyond - 1e-9).all())

    def wander(self, start: int) -> float:
        """The variance with which it has come and gone in the blocks from `start` on, beyond what sampling explains.

        That covers bursts and unshuffled shards. A trend is no wandering, so what counts is the scatter around the best
        fit that goes only one way.
        """
        known = np.flatnonzero(self.precision[start:]) + start
        weights, values = self.precision[known], self.moved[known]
        excess = min(_misfit(weights, values), _misfit(weights, -values))
        return _ABSORBED * excess / (float(weights.sum()) + TINY)

    def onset(self, end: int) -> Onset:
        """Fits a cliff and some slopes from each boundary among the first `end` blocks, and takes the best fit."""
        end = min(end, int(np.flatnonzero(self.precision)[-1]) + 1)
        weights, ages = self.precision[:end], self.sizes[:end].cumsum()
        cliffs = np.tri(end - 1, end)
        slopes = (cliffs * (ages[:-1, None] - ages + self.sizes[:end] / 2 + 0.5)) ** _SLOPES
        shapes = np.concatenate((cliffs, *slopes))
        shapes -= (shapes @ weights / weights.sum())[:, None]
        fits = np.maximum(shapes @ (weights * self.moved[:end]), 0) ** 2 / (shapes**2 @ weights + TINY)
        fits[: end - 1] += _CLIFF_BONUS
        best = int((fits >= fits.max() * (1 - 1e-9)).argmax())
        return Onset(best % (end - 1) + 1, is_abrupt=best < end - 1)


def _misfit(weights: Array, values: Array) -> float:
    """The chi-squared of an isotonic regression, less what chance would give."""
    fitted: list[tuple[float, float]] = []
    for weight, total in zip(weights.tolist(), (weights * values).tolist(), strict=True):
        while fitted and fitted[-1][1] / fitted[-1][0] > total / weight:
            pooled = fitted.pop()
            weight, total = weight + pooled[0], total + pooled[1]
        fitted.append((weight, total))
    squares = float(weights @ values**2) - sum([total * total / weight for weight, total in fitted])
    freedom = len(values) - len(fitted)
    return max(squares - freedom - 2 * sqrt(2 * freedom), 0)
