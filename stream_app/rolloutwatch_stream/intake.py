"""A partition's samples in order of offset, a stretch at a time: from Faust while it is quiet, else read in bulk."""

import time
from collections import deque
from contextlib import aclosing, suppress
from typing import NamedTuple

from rolloutwatch_core.formats import batch as wire
from rolloutwatch_core.formats.compression import zstd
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
        self._waiting: deque[Record] = deque()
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
        records, keep = [], self._waiting_bytes - budget
        while self._waiting and self._waiting_bytes > keep:
            records.append(self._waiting.popleft())
            self._waiting_bytes -= _weight(records[-1])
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
        self._waiting_bytes += sum(map(_weight, records))
        self._read_to = position


def _weight(record: Record) -> int:
    value = record.value or b""
    if value.startswith(wire.MAGIC):
        with suppress(zstd.ZstdError):
            return max(wire.expanded_size(value), len(value)) + _RECORD_OVERHEAD
    return len(value) + _RECORD_OVERHEAD
