"""A partition's samples in order of offset, a stretch at a time: from Faust while it is quiet, else read in bulk."""

import time
from bisect import bisect_left
from contextlib import aclosing
from itertools import accumulate
from typing import NamedTuple

from rolloutwatch_core.formats.batch import expanded_size
from rolloutwatch_core.state.partition import Record
from rolloutwatch_stream.inbox import BUSY_BYTES, BUSY_RECORDS, Inbox
from rolloutwatch_stream.reader import Reader

_RECORD_OVERHEAD = 200


class Stretch(NamedTuple):
    records: list[Record]
    position: int
    """The offset after them, holes included."""
    log_time: float
    """Now, or while there is a backlog the arrival of the last record: steps close by this clock."""
    is_last: bool
    """Nothing more was waiting."""


class Intake:
    def __init__(self, topic: str, reader: Reader, inbox: Inbox, start: int) -> None:
        self._topic, self._reader, self._inbox = topic, reader, inbox
        self._read_to = self._end = start
        self._waiting: list[Record] = []
        self._weights: list[int] = []
        self._waiting_bytes = 0
        self._log_time = 0.0

    async def next(self, budget: int, is_crowded: bool = False) -> Stretch:
        """About `budget` bytes, as they are when unpacked, or all that there is. A crowded partition is never quiet."""
        if is_crowded and self._inbox.is_open:
            self._inbox.close()
        delivered = [record for record in self._inbox.take() if record.offset >= self._read_to]
        is_whole = all(record.offset == offset for offset, record in enumerate(delivered, self._read_to))
        if delivered and is_whole and self._inbox.is_open:
            self._hold(delivered, delivered[-1].offset + 1)
        elif self._waiting_bytes < budget:  # A busy partition, a gap, or perhaps a tail that Faust never delivered.
            await self._read_in_bulk(budget, is_crowded)
        count = bisect_left(list(accumulate(self._weights)), budget) + 1
        records, self._waiting, self._weights = self._waiting[:count], self._waiting[count:], self._weights[count:]
        self._waiting_bytes = sum(self._weights)
        is_last = not self._waiting and self._read_to >= self._end
        self._log_time = time.time() if is_last else records[-1].arrival if records else self._log_time
        return Stretch(records, self._waiting[0].offset if self._waiting else self._read_to, self._log_time, is_last)

    async def _read_in_bulk(self, budget: int, is_crowded: bool) -> None:
        start, self._end = self._read_to, await self._reader.end(self._topic)
        async with aclosing(self._reader.read(self._topic, start, self._end)) as fetches:  # type: ignore[type-var]
            async for records, position in fetches:
                self._hold(records, position)
                if self._waiting_bytes >= budget:
                    return
        is_quiet = self._end - start < BUSY_RECORDS / 2 and self._waiting_bytes < BUSY_BYTES / 2
        if is_quiet and not (is_crowded or self._inbox.is_open):
            await self._inbox.open_at(self._read_to)

    def _hold(self, records: list[Record], position: int) -> None:
        self._waiting += records
        self._weights += [expanded_size(record.value or b"") + _RECORD_OVERHEAD for record in records]
        self._waiting_bytes = sum(self._weights)
        self._read_to = position
