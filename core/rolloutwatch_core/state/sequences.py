"""Remembers which sequence numbers have been counted, so that a resend or a replayed spool changes nothing."""

from bisect import bisect_left, bisect_right
from itertools import islice
from zlib import crc32

from rolloutwatch_core.schema import limits

_FEW_RANGES = 256

Page = dict[str, list[int]]
"""Each producer's ranges as one ascending list: start, end, start, end. The producer heard least recently is first."""


class Sequences:
    """The numbers seen from each producer of one run, as ranges, because batches come in any order.

    The first producers share page 0, and later ones go to a page by their checksum, so that a commit rewrites little.
    Past a cap the oldest memory goes, so a very late duplicate may count again but new samples are never refused.
    """

    def __init__(self, ranges: Page | None = None) -> None:
        self.pages: dict[int, Page] = {0: ranges or {}}
        self.changed: set[int] = set()
        self.forgotten = 0
        """Producers of which all or some was forgotten. Whoever reports them resets it."""

    def claim(self, producer: str, start: int, end: int) -> list[range]:
        """Mark `start` up to `end` as seen, and return the parts that were not."""
        bounds = self.bounds(producer)
        if bounds and bounds[-1] == start:
            bounds[-1] = end
            return [range(start, end)]

        first, last = bisect_left(bounds, start), bisect_right(bounds, end)
        opening, closing = [start][first % 2 :], [end][last % 2 :]
        gaps = opening + bounds[first:last] + closing
        bounds[first:last] = opening + closing
        if len(bounds) > 2 * limits.MAX_SEQUENCE_RANGES:
            self._forget_half(bounds)
        return [gap for gap in map(range, gaps[::2], gaps[1::2]) if gap]

    def bounds(self, producer: str) -> list[int]:
        """A producer's ranges, to be changed in place."""
        number, page = 0, self.pages[0]
        if producer not in page:
            own = 1 + crc32(producer.encode()) % limits.PRODUCER_PAGES
            if len(page) >= limits.MAX_PRODUCERS or producer in self.pages.get(own, ()):
                number, page = own, self.pages.setdefault(own, {})
        self.changed.add(number)
        bounds = page[producer] = page.pop(producer, [])
        if number and len(page) > limits.MAX_PRODUCERS_IN_PAGE:
            self._forget_oldest(number, 1)
        return bounds

    def shrink(self, number: int) -> None:
        """Makes a page smaller. One producer's many gaps give way before any other producer does."""
        page = self.pages[number]
        if len(longest := max(page.values(), key=len)) > 2 * _FEW_RANGES:
            self._forget_half(longest)
        else:
            self._forget_oldest(number, len(page) // 8 + 1)

    def _forget_half(self, bounds: list[int]) -> None:
        del bounds[: len(bounds) // 4 * 2]
        self.forgotten += 1

    def _forget_oldest(self, number: int, count: int) -> None:
        page = self.pages[number]
        for producer in list(islice(page, count)):
            del page[producer]
        self.forgotten += count

    def ending_in(self, suffix: str) -> Page:
        """The ranges of the producers whose names end so, without that ending."""
        pairs = (pair for page in self.pages.values() for pair in page.items())
        return {name.removesuffix(suffix): bounds for name, bounds in pairs if name.endswith(suffix)}
