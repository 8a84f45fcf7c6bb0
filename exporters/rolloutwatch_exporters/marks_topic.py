"""The marks topic as a map that every replica reads whole. It holds what exporters must agree on."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any, NamedTuple

import kafka

from rolloutwatch_connection import topics
from rolloutwatch_connection.connection import REQUEST_SECONDS, Connection, SettingError, Unreachable

_TIMEOUT_MS = REQUEST_SECONDS * 1000
_REFUSALS = (kafka.errors.TopicAuthorizationFailedError, kafka.errors.ClusterAuthorizationFailedError)


class Mark(NamedTuple):
    offset: int
    value: bytes


class MarksTopic:
    """It connects when it is used. Calls raise `SettingError` where a right is missing, and whatever Kafka raises."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._partition = kafka.TopicPartition(connection.marks, 0)
        self._marks: dict[str, Mark] = {}
        self._clients = ExitStack()
        self._consumer: Any = None
        self._producer: Any = None

    def under(self, prefix: str) -> dict[str, Mark]:
        """As of the last read or write, in the order of their offsets, and with the prefix taken off."""
        return {key.removeprefix(prefix): mark for key, mark in self._marks.items() if key.startswith(prefix)}

    def read(self) -> None:
        if self._consumer is None:
            self._connect()
        self._read_to(self._consumer.end_offsets([self._partition], _TIMEOUT_MS)[self._partition])

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        """In order. None deletes a key. Returns once Kafka has them all, and they have been read back."""
        if self._producer is None:
            self.read()
        name = self._connection.marks
        sent = [self._producer.send(name, value, key.encode(), partition=0) for key, value in changes.items()]
        self._read_to(max([record.get(REQUEST_SECONDS).offset + 1 for record in sent], default=0))

    def close(self) -> None:
        self._consumer = self._producer = None
        with suppress(Exception):
            self._clients.close()

    def _connect(self) -> None:
        with closing(self._connection.open(kafka.KafkaAdminClient, REQUEST_SECONDS)) as admin:
            self._provide(admin)
        producer = self._connection.open(
            kafka.KafkaProducer, REQUEST_SECONDS, acks="all", max_block_ms=_TIMEOUT_MS, compression_type="gzip"
        )
        self._clients.callback(producer.close, 0)
        consumer = self._connection.open(
            kafka.KafkaConsumer,
            REQUEST_SECONDS,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=200,
        )
        self._clients.callback(consumer.close)
        consumer.assign([self._partition])
        self._consumer, self._producer, self._marks = consumer, producer, {}

    def _provide(self, admin: Any) -> None:
        name = self._connection.marks
        try:
            if name not in topics.describe(admin, [name]):
                topics.create(admin, name, self._connection.marks_settings(), partitions=1)
        except _REFUSALS:
            raise SettingError(f"{name} is not there, and we may not create it; see docs/kafka.md") from None
        allowed = topics.describe(admin, [name])[name].operations
        if allowed and not allowed >= {"READ", "WRITE"}:
            raise SettingError(f"we may not read and write {name}; see docs/security.md")

    def _read_to(self, end: int) -> None:
        deadline = time.monotonic() + REQUEST_SECONDS
        while (self._consumer.position(self._partition, _TIMEOUT_MS) or 0) < end:
            for record in self._consumer.poll(timeout_ms=200).get(self._partition, ()):
                key = (record.key or b"").decode(errors="backslashreplace")
                self._marks.pop(key, None)
                if record.value is not None:
                    self._marks[key] = Mark(record.offset, record.value)
                deadline = time.monotonic() + REQUEST_SECONDS
            if time.monotonic() > deadline:
                raise Unreachable(f"{self._connection.marks} gives no records")
