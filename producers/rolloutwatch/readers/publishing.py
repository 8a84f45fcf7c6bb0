"""Sends files to Kafka: dumps, samples, the local log, or the spool of a dead worker."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from rolloutwatch.files.base import Unreadable
from rolloutwatch.readers.already_sent import AlreadySent
from rolloutwatch.readers.file_reader import FileReader
from rolloutwatch.readers.inputs import Inputs
from rolloutwatch.readers.likeness import Prints, joined, latest_time, prints_of
from rolloutwatch.readers.receipts import Changed, Receipt, producer_for
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport.kafka_link import partition_of
from rolloutwatch.transport.link import Link
from rolloutwatch.transport.spool import PartitionPin
from rolloutwatch_core.formats.batch import Batch, decode_batch, encode_batch
from rolloutwatch_core.query.feed_status import Rejection
from rolloutwatch_core.schema.events import Finish, Phase
from rolloutwatch_core.schema.inputs import PUBLISHED, Input
from rolloutwatch_core.schema.settings import DAY

_BYTES_AT_ONCE = 2 * 2**20
_BYTES_IN_MEMORY = 64 * 2**20
_CHANGED = (
    "its rollouts of the run {} were published with other values, and Kafka's counts cannot be changed, so nothing of "
    "it was sent. Publish the run under a new name, with --field run=none --run NAME"
)


class Publisher:
    """The files stay as they are, and sending them again changes no count. Its methods raise `Unreachable`."""

    def __init__(self, link: Link, sent: AlreadySent) -> None:
        self.files = self.samples = self.repeated = self.refused = 0
        """`repeated` are the samples that Kafka already had, and `refused` the files that had changed."""
        self._link, self._sent = link, sent
        self._partitions: dict[str, dict[str, int]] = {}
        """By run and producer."""
        self._receipts: defaultdict[tuple[str, str], list[Receipt]] = defaultdict(list)
        """By run and first rollout."""
        self._written: dict[str, tuple[float, str]] = {}
        """By run: when the newest of its dumps that had something new was written, and that dump's producer."""

    def publish(
        self, paths: Sequence[Path], selection: Selection, reject: Callable[[Rejection], None]
    ) -> tuple[Input, ...]:
        inputs = Inputs(paths, selection)
        for found in inputs.find():
            try:
                reader = inputs.open(found, reject)
                self._send_log(reader) if reader.is_log else self._send_dump(reader)
                self.files += 1
            except Changed as error:
                self.refused += 1
                inputs.pass_over(found, str(error))
                reject(Rejection(str(found.path), None, str(error)))
            except (Unreadable, OSError) as error:
                if failure := inputs.failure(found, error):
                    reject(failure)
        for run, (written, producer) in self._written.items():
            # Dumps never say that their run has ended. These keep its silence, and an old run's faults, from paging.
            ending = Finish() if time.time() - written > DAY else Phase(name=PUBLISHED, state="end")
            self._send([(Batch(run, events=[ending]), self._partitions[run][producer])])
        return inputs.describe()

    def _send_log(self, reader: FileReader) -> None:
        def placed(batch: Batch) -> tuple[Batch, int]:
            pin, count = PartitionPin(reader.path.parent, batch.producer), self._link.partitions
            if batch.producer.isalnum() and batch.producer not in self._known(batch.run):
                pin.write(count, reader.path.stat().st_mode & 0o666)
                count = min(pin.read() or count, count)
            return batch, self._partition(batch.run, batch.producer, count)

        self._send(map(placed, reader.batches(final=True)))

    def _send_dump(self, reader: FileReader) -> None:
        """It is read through first, since only all of it shows whether it is one that was published before."""
        prints: defaultdict[str, list[Prints]] = defaultdict(list)
        with_signals: set[str] = set()
        sizes, stated, has_events, failure = [], 0.0, False, None
        with SpooledTemporaryFile(_BYTES_IN_MEMORY) as spool:
            try:
                for batch in reader.batches(final=True):
                    if batch.producer:  # Otherwise it only marks a pause.
                        sizes.append(spool.write(encode_batch(batch)))
                        stated = max(stated, latest_time(batch))
                        has_events |= bool(batch.events)
                        with_signals.update([batch.run] * bool(batch.added.signals))
                        if batch.ids and batch.producer == reader.producer:
                            prints[batch.run].append(prints_of(batch))
            except Unreadable as error:
                failure = error
            receipts = {run: self._receipt(run, reader, joined(parts)) for run, parts in prints.items()}
            new = self._send(self._in_order(reader, receipts, _unspooled(spool, sizes)))
        for run in new.intersection(() if has_events else with_signals if reader.holds_curves else receipts):
            producer = receipts[run].producer if run in receipts else reader.producer + "e"
            written = stated or reader.path.stat().st_mtime, producer
            self._written[run] = max(self._written.get(run, written), written)
        if failure is not None:
            raise failure

    def _receipt(self, run: str, reader: FileReader, prints: Prints) -> Receipt:
        self._known(run)
        path = reader.lasting_path()
        receipt = Receipt.of(reader.producer, path, prints)
        try:
            return receipt._replace(producer=producer_for(receipt, path, prints, self._receipts[run, receipt.first]))
        except Changed:
            raise Changed(_CHANGED.format(run)) from None

    def _in_order(
        self, reader: FileReader, receipts: dict[str, Receipt], batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, int]]:
        """Receipts go first, so that a dump is known again even if only a part of it arrives."""
        for run, receipt in receipts.items():
            if receipt not in self._receipts[run, receipt.first]:
                self._receipts[run, receipt.first].append(receipt)
                yield Batch(run, receipt.encode()), self._partition(run, receipt.producer)
        for batch in batches:
            if batch.run in receipts and batch.producer.startswith(reader.producer):
                batch.producer = receipts[batch.run].producer + batch.producer.removeprefix(reader.producer)
            yield batch, self._partition(batch.run, batch.producer)

    def _known(self, run: str) -> dict[str, int]:
        if run not in self._partitions:
            self._partitions[run] = self._sent.producers(run)
            for receipt in filter(None, map(Receipt.decode, self._partitions[run])):
                self._receipts[run, receipt.first].append(receipt)
        return self._partitions[run]

    def _partition(self, run: str, producer: str, partitions: int | None = None) -> int:
        """Only the partition that saw a batch knows it again, although the topic may have grown since."""
        return self._known(run).setdefault(producer, partition_of(run, partitions or self._link.partitions))

    def _send(self, batches: Iterable[tuple[Batch, int]]) -> set[str]:
        """Takes each with its partition. Returns the runs that gained samples or signals."""
        records: defaultdict[int, list[tuple[str, bytes]]] = defaultdict(list)
        runs, size = set(), 0

        def flush() -> None:
            while records:
                count, own = records.popitem()
                self._link.send(own, count)

        try:
            for batch, partition in batches:
                new, is_new = self._sent.note(batch, partition)
                if new or (is_new and batch.added.signals):
                    runs.add(batch.run)
                self.samples, self.repeated = self.samples + new, self.repeated + len(batch.ids) - new
                record = encode_batch(batch.without_heartbeats())
                records[self._count_for(batch.run, partition)].append((batch.run, record))
                if (size := size + len(record)) >= _BYTES_AT_ONCE:
                    flush()
                    size = 0
        except (Unreadable, OSError):
            flush()
            raise
        flush()
        return runs

    def _count_for(self, run: str, partition: int) -> int:
        """The size that the topic had when the run's key led to this partition."""
        counts = range(self._link.partitions, 0, -1)
        return next((count for count in counts if partition_of(run, count) == partition), counts[0])


def _unspooled(spool: IO[bytes], sizes: list[int]) -> Iterator[Batch]:
    spool.seek(0)
    return (decode_batch(spool.read(size)) for size in sizes)
