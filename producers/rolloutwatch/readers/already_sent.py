"""What Kafka already has of each run, so that `publish` knows a dump again from any machine."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import kafka

from rolloutwatch_connection.connection import REQUEST_SECONDS, Connection, Unreachable
from rolloutwatch_connection.topics import describe
from rolloutwatch_core.formats.batch import Batch, Undecodable, decode_batch
from rolloutwatch_core.state.records import Key, decode_value
from rolloutwatch_core.state.sequences import Sequences

_OPEN_SECONDS = 10
_TIMEOUT_MS = REQUEST_SECONDS * 1000


class AlreadySent:
    """It is what the stream app has counted, and what still waits for it. The constructor raises `Unreachable`."""

    def __init__(self, connection: Connection | None) -> None:
        self.is_blind = connection is None
        """This user may only write, or has no connection to Kafka."""
        self._runs: defaultdict[str, defaultdict[int, Sequences]] = defaultdict(lambda: defaultdict(Sequences))
        """By run and partition."""
        if connection is None:
            return
        try:
            self._load(connection)
        except kafka.errors.TopicAuthorizationFailedError:
            self.is_blind = True
        except Exception as error:
            raise Unreachable(connection.describe_failure(error)) from error

    def producers(self, run: str) -> dict[str, int]:
        """Each with the partition that knows it, which is where it must send again."""
        return {name: at for at, known in self._runs[run].items() for page in known.pages.values() for name in page}

    def note(self, batch: Batch, partition: int) -> tuple[int, bool]:
        """Returns how many of its samples are new, and whether anything is."""
        start = batch.sequence
        unseen = self._runs[batch.run][partition].claim(batch.producer, start, start + batch.span)
        return min(sum(map(len, unseen)), len(batch.ids)) if batch.producer else len(batch.ids), bool(unseen)

    def _load(self, connection: Connection) -> None:
        with closing(connection.open(kafka.KafkaAdminClient, _OPEN_SECONDS)) as admin:
            topics = describe(admin, [connection.state, connection.samples])
        state, samples = (
            [kafka.TopicPartition(name, at) for at in range(topics[name].partitions if name in topics else 0)]
            for name in (connection.state, connection.samples)
        )
        latest, starts = {}, dict.fromkeys(samples, 0)
        for record in _records(connection, dict.fromkeys(state, 0)):
            if record.key and record.key.startswith((b"cursor/", b"sequences/")):
                latest[record.partition, record.key] = record.value
        for (partition, name), packed in latest.items():
            with suppress(Undecodable):
                value = decode_value((key := Key.decode(name)).kind, packed or b"")
                if key.kind == "sequences":
                    self._runs[key.run][partition].pages[key.number] = value
                elif partition < len(samples) and value.topic_id in ("", topics[connection.samples].id):
                    starts[samples[partition]] = value.offset
        for record in _records(connection, starts):
            with suppress(Undecodable):
                self.note(decode_batch(record.value or b""), record.partition)


def _records(connection: Connection, starts: Mapping[Any, int]) -> Iterator[Any]:
    """From these offsets up to where the partitions end now."""
    if not starts:
        return
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "allow_auto_create_topics": False}
    consumer = connection.open(kafka.KafkaConsumer, _OPEN_SECONDS, isolation_level="read_committed", **options)
    with closing(consumer):
        consumer.assign(list(starts))
        ends = consumer.end_offsets(list(starts), _TIMEOUT_MS)
        for partition, offset in starts.items():
            consumer.seek(partition, offset)
        while any((consumer.position(partition, _TIMEOUT_MS) or 0) < end for partition, end in ends.items()):
            fetched = consumer.poll(timeout_ms=200)
            if not fetched:
                consumer.end_offsets(list(starts), _TIMEOUT_MS)  # It raises if the brokers have gone.
            for records in fetched.values():
                yield from records
