"""Feeds a store's rows from the rollouts topic. It has its own thread and clients, so no alert waits for it."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import kafka

from rolloutwatch_connection.connection import Connection
from rolloutwatch_connection.topics import describe
from rolloutwatch_core.formats.batch import Undecodable, decode_batch
from rolloutwatch_exporters.kafka_offsets import OPEN_SECONDS, Offsets
from rolloutwatch_store import Store
from rolloutwatch_store.rows import Rows
from rolloutwatch_store.store import KAFKA_ROWS

logger = logging.getLogger(__name__)

_ROWS_FED = "rows fed"
_SURVEY_SECONDS = 5.0
_RECORDS_AT_ONCE = 16
"""Each may hold thousands of rows, and readers wait while they are written."""


class RowsFeed:
    def __init__(self, connection: Connection, store: Store, rows: Rows) -> None:
        self._connection = connection
        self._store = store
        self._rows = rows
        self._offsets = Offsets(connection, store)

    def follow(self, stopped: Callable[[float], bool]) -> None:
        pause = 0.0
        while not stopped(pause):
            pause = _SURVEY_SECONDS if self._store.has_started else 0.1
            try:
                if self._store.has_started:  # The summaries have the machine to themselves until then.
                    self._read(stopped)
            except kafka.errors.TopicAuthorizationFailedError:
                self._say(f"there are no rows, because this user may not read the topic {self._connection.rollouts}")
            except Exception as error:
                self._say(f"the newest rows are missing: {self._connection.describe_failure(error)}")

    def _read(self, stopped: Callable[[float], bool]) -> None:
        """Returns when the topic or its partitions change, to be called again."""
        name = self._connection.rollouts
        with closing(self._connection.open(kafka.KafkaAdminClient, OPEN_SECONDS)) as admin:
            if not (layout := describe(admin, [name])):
                self._say(f"there are no rows, because the topic {name} does not exist, or this user may not see it")
                return
            if self._offsets.is_of_another(name, layout[name]):
                self._store.apply(KAFKA_ROWS, [], positions=self._offsets.forget(name))
            self._store.apply(KAFKA_ROWS, [], positions=self._offsets.renew(_ROWS_FED, self._store.rows_id, 0, name))
            with closing(self._offsets.consumer(layout)) as consumer:
                while describe(admin, [name]) == layout:
                    survey = time.monotonic() + _SURVEY_SECONDS
                    while time.monotonic() < survey:
                        is_wanted = self._store.takes_rows
                        fetched = consumer.poll(timeout_ms=500, max_records=_RECORDS_AT_ONCE) if is_wanted else {}
                        if stopped(0 if is_wanted else 0.5):
                            return
                        for partition, records in fetched.items():
                            self._append(partition, records)
                            self._rows.absent = None
                    self._rows.absent = None

    def _append(self, partition: Any, records: list[Any]) -> None:
        batches = []
        for record in records:
            try:
                batches.append(decode_batch(record.value or b""))
            except Undecodable as error:
                logger.error("skipped record %d of %s: %s", record.offset, partition.topic, error)
        position = self._offsets.advance(partition, records[-1].offset + 1)
        self._store.apply(KAFKA_ROWS, [], rows=batches, positions=position)

    def _say(self, absence: str) -> None:
        if absence != self._rows.absent:
            logger.warning("%s. Counting and alerts go on", absence)
        self._rows.absent = absence
