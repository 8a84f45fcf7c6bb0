"""A connection that sends records to one topic and waits for them. Importing this imports kafka-python."""

import encodings.idna  # noqa: F401  Loaded now, so that a fork cannot catch the first connection half-way through it.
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import lru_cache
from typing import Any

import kafka
from kafka.partitioner.default import murmur2

from rolloutwatch_connection import topics
from rolloutwatch_connection.connection import DEFAULT_PARTITIONS, Connection, Unreachable
from rolloutwatch_core.schema import limits


class _Producer(kafka.KafkaProducer):  # type: ignore[misc]
    """kafka-python closes a producer from an exit hook, which runs before ours, and from a forked child's finalizer.

    Its `close` also raises when records are unsent, and leaves its thread running. So only `abandon` closes this one.
    """

    def close(self, *args: Any, **kwargs: Any) -> None:
        pass

    def flush(self, timeout: float | None = None) -> None:
        pass

    def abandon(self) -> None:
        super().close(timeout=0)


_SOCKET_OPTIONS: dict[str, str] = {}
with suppress(ImportError):  # A release that moves this class only goes without the mend.
    from kafka.net.inet import KafkaNetSocket

    class _TidySocket(KafkaNetSocket):  # type: ignore[misc]
        """kafka-python leaves each refused socket to the garbage collector, which some trainers turn off.

        A proxy scheme is its way to plug in a socket class. This one connects directly.
        """

        SCHEMES = ("rolloutwatch",)

        async def sock_connect(self, net: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return await super().sock_connect(net, sock, *args, **kwargs)
            except Exception:
                sock.close()
                raise

    _SOCKET_OPTIONS["proxy_url"] = "rolloutwatch://"


@lru_cache(maxsize=limits.MAX_RUNS)
def partition_of(run: str, partitions: int) -> int:
    """As the Java client would choose."""
    return int(murmur2(run.encode()) & 0x7FFFFFFF) % partitions


class KafkaLink:
    """A `Link`, whose constructor may raise `SettingError`. Batches without sequence numbers need it `idempotent`."""

    rest_seconds = 0.25

    def __init__(
        self,
        connection: Connection,
        connect_seconds: float,
        send_seconds: float = 15,
        topic: str = "",
        *,
        idempotent: bool = False,
    ) -> None:
        self._connection, self._topic = connection, topic or connection.samples
        self._connect_seconds, self._send_seconds = connect_seconds, send_seconds
        connection.client_options()
        self.partitions = self.count_partitions()
        try:
            self._producer = connection.open(
                _Producer,
                connect_seconds,
                acks="all",
                enable_idempotence=idempotent,
                allow_auto_create_topics=False,
                batch_size=256 * 1024,
                max_request_size=2 * limits.MAX_BATCH_BYTES,
                max_block_ms=connect_seconds * 1000,
                request_timeout_ms=int(send_seconds * 1000 / 3),
                delivery_timeout_ms=send_seconds * 1000,
                metrics_enabled=False,
                **_SOCKET_OPTIONS,
            )
        except Exception as error:
            raise self._unreachable(error) from error

    def count_partitions(self) -> int:
        try:
            return _ensure_topic(self._connection, self._topic, self._connect_seconds)
        except Exception as error:
            raise self._unreachable(error) from error

    def send(self, records: Iterable[tuple[str, bytes]], partitions: int) -> None:
        try:
            receipts = [
                self._producer.send(self._topic, record, run.encode(), partition=partition_of(run, partitions))
                for run, record in records
            ]
            for receipt in receipts:
                receipt.get(self._send_seconds + 1)
        except Exception as error:
            raise self._unreachable(error) from error

    def close(self) -> None:
        with suppress(Exception):
            self._producer.abandon()

    def _unreachable(self, error: Exception) -> Unreachable:
        return Unreachable(self._connection.describe_failure(error))


def _ensure_topic(connection: Connection, name: str, connect_seconds: float) -> int:
    """Its partition count. Workers may start before the stream app has ever run."""
    is_samples = name == connection.samples
    settings = connection.topic_settings()[name] if is_samples else connection.transcripts_settings()
    with closing(connection.open(kafka.KafkaAdminClient, connect_seconds, **_SOCKET_OPTIONS)) as admin:
        if not (found := topics.describe(admin, [name])):
            topics.create(admin, name, settings, DEFAULT_PARTITIONS if is_samples else 1)
            found = topics.describe(admin, [name])
        return found[name].partitions
