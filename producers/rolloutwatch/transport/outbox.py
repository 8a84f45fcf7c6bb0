"""Sealed batches on their way out: to the local log, or to Kafka with the spool behind it.

`serve --ingest` stands in for Kafka in all that follows.

A batch that may have reached Kafka is never called lost, or it could be counted twice. So a full outbox refuses new
batches, and keeps the old ones until Kafka or the disk has them.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rolloutwatch.notices import warn
from rolloutwatch.settings import Destination
from rolloutwatch.transport import local_log
from rolloutwatch.transport.free_space import FreeSpace
from rolloutwatch.transport.rolling import RollingFiles
from rolloutwatch.transport.spool import Spool, SpoolFull
from rolloutwatch_core.aggregate.stats import merge_maps
from rolloutwatch_core.formats.batch import Batch, LossReason, decode_batch, encode_batch

_CAPACITY_BYTES = 4 * 2**20
_PARCEL_OVERHEAD = 300
_SPILL_AFTER_SECONDS = 0.015
"""What Kafka has not taken by the sender's next round goes to the spool as well, so that a kill costs little."""
_RETRY_DISK_SECONDS = 0.5
_LATE_SECONDS = 3.0
_MOST_IN_FLIGHT = 32


class Parcel(msgspec.Struct):
    run: str
    record: bytes
    made_at: float = msgspec.field(default_factory=time.monotonic)
    attempted: bool = False


class Outbox:
    """The sender's thread puts and spills. The courier's, where there is a broker, takes and confirms."""

    def __init__(self, destination: Destination, producer: str, on_progress: Callable[[], None], since: float) -> None:
        self.spool = Spool(destination, producer) if destination.is_remote else None
        self.link_is_down = False
        self.has_work = threading.Event()
        self._awaited = 0
        self._is_awaited = threading.Event()
        self._courier_rests = False
        self.on_progress = on_progress
        self.serial = 0
        """The number of the last batch taken in."""
        self._log = RollingFiles(destination.directory, producer, local_log.SUFFIX, destination.log_retention, since)
        self._free = FreeSpace(destination.directory, destination.free_bytes)
        self._producer = producer
        self._sequences: Counter[str] = Counter()
        self._retry_at = 0.0
        self._file_mode = destination.file_mode
        self._parcels: dict[int, Parcel] = {}
        self._bytes = 0
        self._retired = False
        self._obstacle: LossReason = "disk_error"
        self._lock = threading.Lock()

    def put(self, batch: Batch, *, always: bool = False) -> LossReason | None:
        """Numbers the batch, so that one that is refused leaves no gap. Returns why, if it refuses it.

        With `always` it takes a batch although memory is full, and one without samples although the disk is nearly so.
        """
        if self.is_full:
            self._spill_if_due()
        if self.is_full and not always:
            return self._obstacle
        batch.producer, batch.sequence = self._producer, self._sequences[batch.run]
        parcel = Parcel(batch.run, encode_batch(batch))
        if self.spool is None and (batch.ids or not always):
            try:
                self._free.take(local_log.framed_size(parcel.record))
            except OSError as error:
                warn("disk", f"cannot write to {self._log.directory}: {error}. Samples are counted as lost")
                return "disk_error"
        self._sequences[batch.run] += batch.span
        with self._lock:
            self.serial += 1
            self._parcels[self.serial] = parcel
            self._bytes += len(parcel.record) + _PARCEL_OVERHEAD
        return None

    @property
    def is_full(self) -> bool:
        return self._bytes >= _CAPACITY_BYTES

    def dispatch(self) -> None:
        """Send on what has been put: to the courier, or to disk if there is none or it is not getting through."""
        if self._parcels:
            if self._courier_rests or self._age() > _SPILL_AFTER_SECONDS:
                self._spill_if_due()
            self.has_work.set()

    def _age(self) -> float:
        """How long the oldest batch has waited for Kafka. It is infinite if there is no point in waiting."""
        if self.spool is None or self.link_is_down:
            return float("inf")
        with self._lock:
            oldest = next(iter(self._parcels.values()), None)
        return time.monotonic() - oldest.made_at if oldest else 0

    def _spill_if_due(self) -> None:
        if time.monotonic() >= self._retry_at:
            self.spill()

    def holds(self, up_to: int) -> bool:
        """Whether any of the batches up to that number is still only in memory."""
        with self._lock:
            return next(iter(self._parcels), up_to + 1) <= up_to

    def expects(self, up_to: int) -> bool:
        """Whether it is worth waiting for Kafka to take more of those batches."""
        if self.spool is None or self.link_is_down:
            return False
        return self.holds(up_to) or self.spool.holds(up_to)

    def hurry(self) -> int:
        """The courier will not rest until Kafka has all that was put so far. Returns the number of the last batch."""
        self._awaited = self.serial
        self._is_awaited.set()
        return self.serial

    def rest(self, seconds: float) -> None:
        """The courier's pause between requests. There is none while somebody waits, or the disk is not keeping up."""
        self._is_awaited.clear()
        is_behind = len(self._parcels) >= _MOST_IN_FLIGHT or time.monotonic() < self._retry_at
        if not (is_behind or self.expects(self._awaited) or (self.spool is not None and len(self.spool) > 1)):
            self._courier_rests = True
            self._is_awaited.wait(seconds)
            self._courier_rests = False

    def retire(self) -> None:
        """Nothing more will be put. The courier ends when it has delivered the rest."""
        self._retired = True
        self.has_work.set()

    def is_spent(self) -> bool:
        return self._retired and not self.holds(self.serial) and not self.spool

    def spill(self) -> None:
        """Move what is in memory to disk, as far as the disk allows."""
        with self._lock:
            parcels = dict(self._parcels)
        try:
            if self.spool is not None:
                for serial, parcel in parcels.items():
                    self.spool.append(parcel.record, serial)
                    self.confirm([serial])
            elif parcels:
                self._write_log([parcel.record for parcel in parcels.values()])
                self.confirm(list(parcels))
        except OSError as error:
            self._obstacle = "spool_full" if isinstance(error, SpoolFull) else "disk_error"
            self._retry_at = time.monotonic() + _RETRY_DISK_SECONDS
            if self._age() > _LATE_SECONDS:  # While Kafka keeps up, the disk is not needed.
                warn("disk", f"cannot write to {self._log.directory}: {error}. Samples wait in memory, then are lost")

    def _write_log(self, records: list[bytes]) -> None:
        local_log.append(self._log.path_for(sum(map(len, records))), records, self._file_mode)

    def take(self) -> dict[int, Parcel]:
        with self._lock:
            taken = dict(zip(list(self._parcels)[:_MOST_IN_FLIGHT], self._parcels.values(), strict=False))
            for parcel in taken.values():
                parcel.attempted = True
        return taken

    def confirm(self, serials: list[int]) -> None:
        with self._lock:
            for serial in serials:
                if (parcel := self._parcels.pop(serial, None)) is not None:
                    self._bytes -= len(parcel.record) + _PARCEL_OVERHEAD

    def give_up(self) -> int:
        """At exit: leave on the disk a count of what neither Kafka nor the disk took, and return it.

        Each count takes the sequence number of a batch it stands for, so it is ignored if that batch did arrive.
        """
        with self._lock:
            parcels, self._parcels, self._bytes = list(self._parcels.values()), {}, 0
        notes: dict[object, Batch] = {}
        for parcel in parcels:
            batch = decode_batch(parcel.record)
            key = (batch.run, batch.sequence) if parcel.attempted else batch.run
            note = notes.setdefault(key, Batch(batch.run, batch.producer, batch.sequence))
            note.rejected += batch.rejected
            note.lost = merge_maps(note.lost, merge_maps(batch.lost, {self._obstacle: len(batch.ids)}))
        with suppress(OSError):
            for record in map(encode_batch, notes.values()):
                if self.spool is None:
                    self._write_log([record])
                else:
                    self.spool.append(record, self.serial, last_words=True)
        return sum(sum(note.lost.values()) for note in notes.values())
