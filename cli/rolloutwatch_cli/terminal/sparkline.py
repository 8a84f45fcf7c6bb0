"""A series in one line of characters. Where steps share a character it shows the most telling, never their mean."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

BLOCKS = "▁▂▃▄▅▆▇█"
ASCII = "_.-:=+*#"
_LEAST_TOP_OF_A_SHARE = 0.1
"""So that a stray failure in a healthy run does not look like an outage."""

Series = Sequence[float | None]


def of_shares(values: Series, width: int, glyphs: str) -> str:
    """From zero, by each stretch's highest. Only zero gets the lowest glyph."""
    points = [max(stretch, default=None) for stretch in _stretches(values, width)]
    top = max([_LEAST_TOP_OF_A_SHARE, *filter(None, points)])
    return "".join(
        " " if point is None else glyphs[max(round(point / top * (len(glyphs) - 1)), point > 0)] for point in points
    )


def of_levels(values: Series, width: int, glyphs: str) -> str:
    """From the lowest to the highest, by whichever value stands out most from the steps around it."""
    stretches = _stretches(values, width)
    known = [value for stretch in stretches for value in stretch]
    low, high = min(known, default=0), max(known, default=0)
    line = ""
    for place, stretch in enumerate(stretches):
        if not stretch:
            line += " "
        elif high == low:
            line += glyphs[len(glyphs) // 2 - 1 if high else 0]
        else:
            usual = median(value for near in stretches[max(place - 1, 0) : place + 2] for value in near)
            point = max(stretch) if max(stretch) - usual >= usual - min(stretch) else min(stretch)
            line += glyphs[round((point - low) / (high - low) * (len(glyphs) - 1))]
    return line


def _stretches(values: Series, width: int) -> list[list[float]]:
    count = min(width, len(values))
    edges = [place * len(values) // max(count, 1) for place in range(count + 1)]
    return [[value for value in values[start:end] if value is not None] for start, end in pairwise(edges)]
