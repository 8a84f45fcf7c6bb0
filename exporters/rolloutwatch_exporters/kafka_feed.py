"""Feeds a monitor from the state and steps topics."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import kafka
from kafka.admin import OffsetSpec

from rolloutwatch_connection.connection import REQUEST_SECONDS, Connection, Unreachable
from rolloutwatch_connection.topics import Topic, describe
from rolloutwatch_core.formats.batch import Undecodable
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.state.records import VERSION, Key
from rolloutwatch_exporters.kafka_offsets import OPEN_SECONDS, Offsets
from rolloutwatch_exporters.kafka_rows import RowsFeed
from rolloutwatch_store.store import KAFKA_ROWS, Store

logger = logging.getLogger(__name__)

_FORMAT = "format of records"
_SURVEY_SECONDS = 2.0
_PRUNE_SECONDS = 600.0
_TIMEOUT_MS = REQUEST_SECONDS * 1000
_TURN_SECONDS = 0.2
_CATCH_UPS = 2
"""While the first pass reads, compaction may remove a record whose successor lies past the end that it aimed for."""
_FIRST_START_SECONDS = 20
_RESTART_SECONDS = 5
"""For so long, being ready also waits for the judging of older steps."""


class KafkaFeed:
    def __init__(self, connection: Connection, monitor: Monitor) -> None:
        self._connection = connection
        self._monitor = monitor
        self._offsets = Offsets(connection, monitor)
        self._targets: dict[Any, int] = {}
        self._catch_ups = 0
        self._patience = time.monotonic() + (_RESTART_SECONDS if monitor.cursors() else _FIRST_START_SECONDS)
        self._rejected: Counter[str] = Counter()
        self._pruned_at = 0.0

    def check(self) -> None:
        """Raises `Unreachable`."""
        try:
            self._connection.open(kafka.KafkaAdminClient, OPEN_SECONDS).close()
        except Exception as error:
            raise Unreachable(self._connection.describe_failure(error)) from error

    def follow(self, stopped: Callable[[float], bool]) -> None:
        """Read until `stopped`, which waits for as long as it is told, returns true."""
        with ExitStack() as stack:
            if isinstance(self._monitor, Store) and self._monitor.rows is not None:
                done = threading.Event()
                stack.callback(done.set)
                rows = RowsFeed(self._connection, self._monitor, self._monitor.rows)
                threading.Thread(target=rows.follow, args=(done.wait,), name="rows-feed", daemon=True).start()
            while True:
                try:
                    self._read(stopped)
                except Exception as error:
                    problem = self._connection.describe_failure(error)
                    logger.warning("%s", problem)
                    self._update(problem=problem)
                if stopped(1):
                    return

    def _read(self, stopped: Callable[[float], bool]) -> None:
        """Returns when the topics or their partitions change, to be called again."""
        with ExitStack() as clients:
            admin = clients.enter_context(closing(self._connection.open(kafka.KafkaAdminClient, OPEN_SECONDS)))
            layout = self._layout(admin)
            state, steps = self._connection.state, self._connection.steps
            if state not in layout or steps not in layout:
                self._update(problem=f"{state} or {steps} does not exist yet: `rolloutwatch stream` creates them")
                return
            if self._offsets.is_of_another(state, layout[state]):
                self._start_afresh()
            if self._offsets.is_of_another(steps, layout[steps]):
                self._monitor.apply(steps, [], positions=self._offsets.forget(steps))
            # An earlier release skipped the records that were too new for it.
            self._monitor.apply(state, [], positions=self._offsets.renew(_FORMAT, VERSION, 1, state, steps))
            consumer = self._offsets.consumer({name: layout[name] for name in (state, steps)})
            clients.enter_context(closing(consumer))
            self._targets, next_survey, is_busy = {}, 0.0, False
            while not stopped(0):
                if time.monotonic() >= next_survey:
                    if self._layout(admin) != layout:
                        return
                    self._survey(admin, layout)
                    next_survey = time.monotonic() + _SURVEY_SECONDS
                self._apply(consumer.poll(timeout_ms=10 if is_busy else 1000 * _TURN_SECONDS, max_records=2000))
                self._monitor.commit()
                if self._catch_ups < _CATCH_UPS:
                    self._track_catching_up(consumer)
                else:
                    is_busy = self._monitor.tend(_TURN_SECONDS / 2)
                    if not is_busy or time.monotonic() > self._patience:
                        self._update(ready=True)

    def _layout(self, admin: Any) -> dict[str, Topic]:
        return describe(admin, list(self._connection.topic_settings()))

    def _start_afresh(self) -> None:
        """The new topic may count the same samples again, so the two are never added together."""
        try:
            place = self._monitor.set_aside()
        except (OSError, sqlite3.Error) as error:
            raise Unreachable(
                f"{self._connection.state} is a new topic, but the store cannot be set aside: {error}"
            ) from None
        kept = f"what was read from the old one is kept in {place}" if place else "it is read from its start"
        logger.warning("%s is a new topic, so %s", self._connection.state, kept)
        partitions = {*self._monitor.cursors(), *(one for view in self._monitor.views() for one in view.partitions)}
        for partition in partitions:
            self._monitor.apply(partition, [], replace=True)
        forgotten = self._offsets.forget(self._connection.state, self._connection.steps)
        self._monitor.apply(KAFKA_ROWS, [], replace=True, positions=forgotten)

    def _survey(self, admin: Any, layout: dict[str, Topic]) -> None:
        samples = self._connection.samples
        count = layout[samples].partitions if samples in layout else 0
        wanted = {kafka.TopicPartition(samples, number): OffsetSpec.LATEST for number in range(count)}
        ends = admin.list_partition_offsets(wanted, timeout_ms=_TIMEOUT_MS) if wanted else {}
        self._update(problem=None, end_offsets={str(place.partition): end.offset for place, end in ends.items()})
        is_due = time.monotonic() - self._pruned_at > min(
            _PRUNE_SECONDS, self._monitor.config.fold.history_seconds / 10
        )
        if is_due and self._catch_ups:
            self._prune()

    def _apply(self, fetched: dict[Any, list[Any]]) -> None:
        for partition, records in fetched.items():
            changes, errors = [], []
            for record in records:
                try:
                    changes.append((Key.decode(record.key), record.value))
                except Undecodable as error:
                    errors.append(error)
            position = self._offsets.advance(partition, records[-1].offset + 1)
            errors += self._monitor.apply(str(partition.partition), changes, positions=position)
            if errors:
                logger.error("skipped %d records of %s: %s", len(errors), partition.topic, errors[0])
                self._rejected.update(f"state_{error.reason}" for error in errors)
                self._update(rejected=dict(self._rejected))

    def _track_catching_up(self, consumer: Any) -> None:
        self._targets = self._targets or consumer.end_offsets(list(consumer.assignment()), _TIMEOUT_MS)
        if all((consumer.position(partition, _TIMEOUT_MS) or 0) >= end for partition, end in self._targets.items()):
            self._targets, self._catch_ups = {}, self._catch_ups + 1
            if self._catch_ups == 1:
                self._prune()

    def _prune(self) -> None:
        self._monitor.drop_history(time.time())
        self._pruned_at = time.monotonic()

    def _update(self, **changes: Any) -> None:
        self._monitor.status = self._monitor.status._replace(**changes)
