"""Where ingested batches are made durable: Kafka, or the local log."""

import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rolloutwatch.settings import Destination
from rolloutwatch.transport import local_log
from rolloutwatch.transport.free_space import FreeSpace
from rolloutwatch.transport.rolling import RollingFiles
from rolloutwatch_connection.connection import Connection, Unreachable

if TYPE_CHECKING:
    from rolloutwatch.transport.kafka_link import KafkaLink

_CONNECT_SECONDS = 3
_RETRY_SECONDS = 1.0


class Sink(Protocol):
    def write(self, records: list[tuple[str, bytes]], partitions: int | None) -> int:
        """Returns once all are durable, with the partition count that a resend should name. Threads share it.

        Raises `Unreachable` or OSError, and some of the records may then have been written.
        """


class LogSink:
    def __init__(self, destination: Destination) -> None:
        self._directory, self._mode = destination.directory, destination.file_mode
        self._files = RollingFiles(self._directory, os.urandom(8).hex(), local_log.SUFFIX, destination.log_retention)
        self._free = FreeSpace(self._directory, destination.free_bytes)
        self._listed: Path | None = None
        """The file whose name is known to be on the disk."""
        self._lock = threading.Lock()

    def write(self, records: list[tuple[str, bytes]], partitions: int | None) -> int:
        if size := sum(local_log.framed_size(record) for _, record in records):
            with self._lock:
                self._free.take(size)
                local_log.append(path := self._files.path_for(size), (record for _, record in records), self._mode)
            _sync(path)  # Outside the lock, so that one flush of the disk serves several requests.
            if path != self._listed:
                _sync(self._directory)
                self._listed = path
        return 1


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class KafkaSink:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._link: KafkaLink | None = None
        self._failure, self._retry_at = "", 0.0
        self._usual = self._known = 0
        """Partition counts. The first one seen places requests that name none, so that their resends meet them."""
        self._lock = threading.Lock()

    def write(self, records: list[tuple[str, bytes]], partitions: int | None) -> int:
        link = self._connected()
        try:
            if not records or (partitions or 0) > self._known:  # Another replica may have seen the topic grow.
                self._known = link.count_partitions()
            link.send(records, count := min(partitions or self._usual, self._known))
        except Unreachable:
            with self._lock:
                self._link = None if self._link is link else self._link
            link.close()
            raise
        return count if records else self._known

    def _connected(self) -> "KafkaLink":
        """Those who waited for an attempt that failed share its failure, and do not each try in turn."""
        from rolloutwatch.transport.kafka_link import KafkaLink

        with self._lock:
            if self._link is None:
                if time.monotonic() < self._retry_at:
                    raise Unreachable(self._failure)
                try:
                    self._link = KafkaLink(self._connection, _CONNECT_SECONDS, idempotent=True)
                except Unreachable as error:
                    self._failure, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
                    raise
                self._known = self._link.partitions
                self._usual = self._usual or self._known
            return self._link
