"""Holds requests to the rate limits, reads them, and writes what they hold."""

import logging
import threading
from dataclasses import replace

from rolloutwatch.ingest.bodies import read_body
from rolloutwatch.ingest.sinks import Sink
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport.budget import Budget
from rolloutwatch_connection.connection import SettingError, Unreachable
from rolloutwatch_core.config import IngestConfig
from rolloutwatch_core.formats.receipt import Receipt, Refused
from rolloutwatch_core.schema.coerce import shorten

_BURST_SECONDS = 5
_PROBLEMS_NAMED = 100

logger = logging.getLogger(__name__)


class Receiver:
    def __init__(self, sink: Sink, selection: Selection, config: IngestConfig) -> None:
        self._sink, self._selection, self._config = sink, selection, config
        self._records = Budget(config.records_per_second, config.records_per_second * _BURST_SECONDS)
        self._bytes = Budget(config.bytes_per_second, config.bytes_per_second * _BURST_SECONDS)
        self._reading = threading.Lock()
        """One body at a time is read, which bounds its memory and its share of the interpreter."""
        self._is_failing = False

    def admit(self) -> None:
        """Raises `Refused` while earlier requests have overdrawn a limit."""
        if self._records.wait() or self._bytes.wait():
            most = f"{self._config.records_per_second:,} lines or batches, and {self._config.bytes_per_second:,} bytes"
            raise Refused(429, f"this monitor takes at most {most}, a second; send it again shortly")

    def receive(self, body: bytes, run: str | None, partitions: int | None) -> Receipt:
        """Raises `Refused`."""
        with self._reading:
            self.admit()
            self._bytes.spend(len(body))
            contents = read_body(body, replace(self._selection, run=shorten(run)) if run else self._selection)
            self._bytes.spend(max(contents.size - len(body), 0))
            self._records.spend(max(contents.accepted + len(contents.problems), 1))
        try:
            count = self._sink.write(contents.records, partitions)
        except (Unreachable, SettingError, OSError) as error:
            if not self._is_failing:
                logger.warning("ingested samples cannot be stored, so their senders are refused: %s", error)
            self._is_failing = True
            raise Refused(503, "the samples cannot be stored for now, and the monitor's log says why") from None
        self._is_failing = False
        return Receipt(contents.accepted, len(contents.problems), contents.problems[:_PROBLEMS_NAMED], count)
