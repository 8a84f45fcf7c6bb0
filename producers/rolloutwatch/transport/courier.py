"""The thread that sends batches on. It alone waits on the network, so an outage never holds up the sender."""

import logging
import os
import sys
import time
from pathlib import Path

from rolloutwatch.notices import warn
from rolloutwatch.settings import Destination
from rolloutwatch.transport import local_log
from rolloutwatch.transport.link import Link
from rolloutwatch.transport.outbox import Outbox
from rolloutwatch.transport.spool import Spool
from rolloutwatch.transport.threads import importing
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.formats.batch import decode_batch

_CONNECT_SECONDS = 3
_LONGEST_PAUSE = 5.0


def connect(connection: Connection, topic: str) -> Link:
    with importing:
        if "kafka" not in sys.modules and not logging.getLogger("kafka").level:
            # Its errors, several for each retry, would flood the trainer's log.
            logging.getLogger("kafka").setLevel(logging.CRITICAL)
        from rolloutwatch.transport.kafka_link import KafkaLink
    return KafkaLink(connection, _CONNECT_SECONDS, topic=topic)


def link_to(destination: Destination) -> Link:
    if (connection := destination.connection()) is not None:
        return connect(connection, connection.samples)
    with importing:
        from rolloutwatch.transport.http_link import HttpLink
    return HttpLink(destination.ingest_url)


class Courier:
    def __init__(self, destination: Destination, outbox: Outbox, spool: Spool) -> None:
        self._destination = destination
        self._outbox = outbox
        self._spool = spool
        self._delivered: set[bytes] = set()
        """The last records that went from memory. They were spooled too if Kafka was slow to answer."""

    def run(self) -> None:
        pause = 0.25
        while not self._outbox.is_spent():
            began = time.monotonic()
            try:
                link = link_to(self._destination)
                try:
                    self._deliver(link, self._spool.pin(link.partitions))
                finally:
                    link.close()
            except Exception as error:
                self._outbox.link_is_down = True
                self._outbox.on_progress()
                warn("kafka", f"{error}. Samples wait in {self._spool.directory} until it is back", every=300)
                pause = 0.25 if time.monotonic() - began > 60 else min(pause * 2, _LONGEST_PAUSE)
                time.sleep(pause * (0.5 + os.urandom(1)[0] / 512))  # Not `random`, which is the trainer's to seed.

    def _deliver(self, link: Link, partitions: int) -> None:
        """The spool goes first, to keep a run's steps roughly in order."""
        self._outbox.link_is_down = False
        while not self._outbox.is_spent():
            self._outbox.has_work.clear()
            if (path := self._spool.seal_oldest()) is not None:
                records = [pair for pair in _spooled(path) if pair[1] not in self._delivered]
                link.send(records, partitions)
                self._spool.remove(path)
            elif parcels := self._outbox.take():
                records = [(parcel.run, parcel.record) for parcel in parcels.values()]
                link.send(records, partitions)
                self._outbox.confirm(list(parcels))
                self._delivered = {parcel.record for parcel in parcels.values()}
            else:
                self._outbox.has_work.wait(60)
                continue
            self._outbox.on_progress()
            if records:
                self._outbox.rest(link.rest_seconds)


def _spooled(path: Path) -> list[tuple[str, bytes]]:
    """What can be read of a file. Retrying one that somebody has damaged or removed would hold up the rest."""
    try:
        with path.open("rb") as file:
            frames = list(local_log.read_frames(file, 0, final=True))
    except (FileNotFoundError, ValueError) as error:
        warn("spool", f"the samples in {path} are lost: {error}")
        return []
    if not all(frame.record for frame in frames):
        warn("spool", f"{path} is damaged, and some of its samples are lost")
    return [(decode_batch(frame.record).run, frame.record) for frame in frames if frame.record]
