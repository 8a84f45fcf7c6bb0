"""The task that owns one partition.

Correctness rests on one rule: a partition's results and its position in the log are written in one transaction.

1. Fence: start a producer whose transactional id names the partition. No earlier owner can write again.
2. Load the partition's state.
3. Fold records from the cursor on. The consumer group's offsets are never trusted.
4. Commit the cursor, whatever changed and the rows just counted, then go to 3.

On any failure, an ambiguous commit included, all that is in memory is discarded and the owner goes to 1.
"""

import asyncio
import logging
import random
import time
from contextlib import aclosing, suppress
from typing import Any

from rolloutwatch_core.formats.batch import Undecodable, encode_batch
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_core.state.records import Change, Key
from rolloutwatch_stream.clients import client_options
from rolloutwatch_stream.inbox import Inbox
from rolloutwatch_stream.intake import Intake, Stretch
from rolloutwatch_stream.options import PATIENCE, StreamOptions
from rolloutwatch_stream.reader import Reader
from rolloutwatch_stream.topics import Topics
from rolloutwatch_stream.turns import TURN_SECONDS, Turns
from rolloutwatch_stream.writer import RowsGate, Writer

logger = logging.getLogger(__name__)

_COMMIT_SECONDS = 1.0
_SECONDS_FOR_A_RUN, _LONGEST_COMMIT_SECONDS = 0.1, 3.0
"""A commit rewrites each run that it touches, however little that has sent. So many busy runs commit less often."""
_IDLE_COMMIT_SECONDS = 15.0
_STATE_BYTES_PER_SECOND = 4 * 2**20
"""Large states are committed less often, to keep under this."""
_LEAST_STRETCH, _MOST_STRETCH = 2**20, 6 * 2**20
"""The bytes of samples in one commit of a backlog. It takes as many as fold within a turn."""
_OPEN_BYTES = 8 * 2**20
"""A backlog that was written quickly keeps thousands of steps within their grace. Past this, only their groups wait."""


class Owner:
    def __init__(self, number: int, inbox: Inbox, topics: Topics, turns: Turns, options: StreamOptions) -> None:
        self.number = number
        self.inbox = inbox
        self.topics = topics
        self.turns = turns
        self.options = options
        self.rows_gate = RowsGate()
        self.committed: int | None = None
        """The last position that it loaded or stored."""
        self.stopping = asyncio.Event()

    async def run(self) -> None:
        while not self.stopping.is_set():
            try:
                client = await client_options(self.options.connection)
                await _Tenure(self, client, await self.topics.largest_value()).run()
            except Exception as error:
                logger.warning("partition %d starts again from its last commit: %r", self.number, error)
                # Long enough for an evicted worker to hear of it, before it would fence its successor.
                await self.rest(1 + random.random())

    async def rest(self, seconds: float) -> None:
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), max(seconds, 0.001))


class _Tenure:
    """From one fencing to the next failure."""

    def __init__(self, owner: Owner, client: dict[str, Any], largest_value: int) -> None:
        self._owner, self._number, options = owner, owner.number, owner.options
        self._connection = options.connection
        self._partition = Partition(options.fold, error_messages=options.error_messages, max_record_bytes=largest_value)
        self._reader = Reader(client, owner.number)
        self._writer = Writer(options.connection, client, owner.number, owner.topics, owner.rows_gate)
        self._topic_ids: dict[str, str] = {}
        self._committed_at = 0.0
        self._budget = _LEAST_STRETCH
        self._touched: set[Key] = set()
        """The runs of the last commit."""

    async def run(self) -> None:
        owner = self._owner
        try:
            owner.inbox.close()
            owner.inbox.take()
            await asyncio.wait_for(asyncio.gather(self._writer.start(), self._reader.start()), PATIENCE)
            await self._load()
            intake = Intake(self._connection.samples, self._reader, owner.inbox, self._partition.cursor.offset)
            seconds = 0.0
            while not owner.stopping.is_set():
                began = time.monotonic()
                self._partition.keeps_rows = owner.rows_gate.is_open and owner.topics.rows_partitions > 0
                await self._replay()
                seconds = await self._count(await intake.next(self._budget, is_crowded=seconds > _COMMIT_SECONDS))
                await owner.rest(began + seconds - time.monotonic())
        finally:
            await self._disconnect()

    async def _load(self) -> None:
        state, topics = self._connection.state, self._owner.topics
        self._topic_ids = await topics.ids()
        end = (await topics.high_watermarks(state, [self._number]))[self._number]
        stored: dict[Key, bytes | None] = {}
        async for records, _ in self._reader.read(state, await self._reader.beginning(state), end):
            for record in records:
                with suppress(Undecodable):  # A stranger's record.
                    stored[Key.decode(record.key)] = record.value
        self._partition.restore({key: value for key, value in stored.items() if value is not None})
        await self._find_position(is_new=Key("cursor") not in stored)
        self._owner.committed = self._partition.cursor.offset
        logger.info("partition %d is ours from offset %d", self._number, self._owner.committed)

    async def _find_position(self, is_new: bool) -> None:
        samples, cursor = self._connection.samples, self._partition.cursor
        topic_id, beginning = self._topic_ids[samples], await self._reader.beginning(samples)
        end = (await self._owner.topics.high_watermarks(samples, [self._number]))[self._number]
        if is_new:
            # Should the state topic have been deleted, no segment in the steps topic has so high a number.
            cursor.next_segment = time.time_ns() // 1000
        elif cursor.topic_id != topic_id:
            logger.error("%s was recreated: partition %d goes on from its start", samples, self._number)
            cursor.offset, cursor.recreations, cursor.unread = 0, cursor.recreations + 1, {}
        elif cursor.offset > end:
            logger.error("%s was truncated: partition %d goes on from its end", samples, self._number)
            cursor.offset, cursor.recreations = end, cursor.recreations + 1
        if beginning > cursor.offset:
            logger.error("retention removed %d unread records of partition %d", beginning - cursor.offset, self._number)
            cursor.offset, cursor.expired = beginning, cursor.expired + beginning - cursor.offset
        cursor.topic_id = topic_id
        for version, (first, after) in list(cursor.unread.items()):
            if first < beginning:
                logger.error("retention removed batches of format %d that partition %d kept", version, self._number)
            cursor.unread[version] = first, after = max(first, beginning), min(after, end)
            if first >= after:
                del cursor.unread[version]

    async def _replay(self) -> None:
        """One fetch of the batches that were too new for an earlier worker, so that live runs do not wait for all."""
        if span := self._partition.replayable():
            async with aclosing(self._reader.read(self._connection.samples, *span)) as fetches:  # type: ignore[type-var]
                records, position = await anext(fetches)
            await self._owner.turns.take(lambda: self._partition.replay(records, position))

    async def _count(self, stretch: Stretch) -> float:
        """Returns the seconds from this round to the next."""
        changes, rows = await self._owner.turns.take(lambda: self._fold(stretch))
        has_moved = self._partition.cursor.offset != self._owner.committed
        if changes or has_moved or time.time() - self._committed_at >= _IDLE_COMMIT_SECONDS:
            await self._commit(changes, rows)
        state_bytes = sum(len(change.value or b"") for change in changes if change.topic == "state")
        is_done = stretch.is_last and not self._partition.replayable()
        earlier, self._touched = self._touched, {change.key for change in changes if change.key.kind == "run"}
        pace = min(max(len(earlier & self._touched) * _SECONDS_FOR_A_RUN, _COMMIT_SECONDS), _LONGEST_COMMIT_SECONDS)
        return max(pace if is_done else 0, state_bytes / _STATE_BYTES_PER_SECOND)

    def _fold(self, stretch: Stretch) -> tuple[list[Change], list[tuple[str, bytes]]]:
        partition, began = self._partition, time.thread_time()
        partition.add_records(stretch.records)
        partition.cursor.offset = stretch.position
        partition.expire(stretch.log_time)
        partition.lighten(_OPEN_BYTES)
        changes = partition.take_changes()
        rows = [(batch.run, encode_batch(batch)) for batch in partition.take_rows()]
        if time.thread_time() - began > TURN_SECONDS:
            self._budget = _LEAST_STRETCH
        elif not stretch.is_last:
            self._budget = min(2 * self._budget, _MOST_STRETCH)
        return changes, rows

    async def _commit(self, changes: list[Change], rows: list[tuple[str, bytes]]) -> None:
        # Offsets mean nothing in another topic of the same name, so this is asked after reading and before writing.
        if await self._owner.topics.ids() != self._topic_ids:
            raise RuntimeError("a topic has been deleted or recreated")
        self._committed_at = time.time()
        await self._writer.commit([*changes, self._partition.cursor_change(self._committed_at)], rows)
        self._owner.committed = self._partition.cursor.offset

    async def _disconnect(self) -> None:
        stops = [asyncio.ensure_future(client.stop()) for client in (self._writer, self._reader)]
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.gather(*stops, return_exceptions=True), 1)
