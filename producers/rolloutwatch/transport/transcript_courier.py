"""The thread that takes transcripts to Kafka. It shares no queue, connection or spool with the samples."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from rolloutwatch.notices import never_raising, warn
from rolloutwatch.transport.budget import Budget
from rolloutwatch.transport.courier import connect
from rolloutwatch.transport.link import Link
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.schema import limits
from rolloutwatch_core.text.transcript import encode_record

_MOST_WAITING_BYTES = 32 * 2**20
_BYTES_A_SECOND = 2**19
_BYTES_AT_ONCE = 2**20
_REST_SECONDS = 1.0
_LONGEST_PAUSE = 30.0


class Line(NamedTuple):
    run: str
    pointer: str
    text: bytes


class TranscriptCourier:
    """One thread puts, and `run` takes. A line leaves the queue only once Kafka has it."""

    def __init__(self, connection: Connection, on_progress: Callable[[], None]) -> None:
        self.is_down = False
        self._connection, self._on_progress = connection, on_progress
        self._lines: deque[Line] = deque()
        self._bytes_put = self._bytes_taken = 0
        self._budget = Budget(_BYTES_A_SECOND, _MOST_WAITING_BYTES)
        self._hurried = threading.Event()
        self._is_retired = False

    def put(self, line: Line) -> None:
        if self._bytes_put - self._bytes_taken >= _MOST_WAITING_BYTES:
            warn("transcripts full", "some transcripts stay on this worker, since 32 MiB are waiting for Kafka", 600)
        else:
            self._bytes_put += len(line.text)
            self._lines.append(line)

    def hurry(self) -> int:
        """Returns what to give `expects`."""
        self._hurried.set()
        return self._bytes_put

    def expects(self, up_to: int) -> bool:
        return self._bytes_taken < min(up_to, self._bytes_put) and not self.is_down

    def retire(self) -> None:
        self._is_retired = True

    def run(self) -> None:
        pause = 0.5
        while self._lines or not self._is_retired:
            try:
                link = connect(self._connection, self._connection.transcripts)
                try:
                    self.is_down = False
                    self._deliver(link)
                finally:
                    link.close()
            except Exception as error:
                self.is_down = True
                self._on_progress()
                topic = self._connection.transcripts
                warn("transcripts", f"transcripts do not reach {topic}, and counting goes on: {error}", every=3600)
                if self._is_retired:
                    return
                time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))

    def _deliver(self, link: Link) -> None:
        while self._lines or not self._is_retired:
            self._hurried.clear()
            count, size, records = 0, 0, []
            while count < len(self._lines) and size < _BYTES_AT_ONCE:
                line, count = self._lines[count], count + 1
                size += min(len(line.text), limits.MAX_PACKED_BYTES)
                with never_raising("packing a transcript"):
                    records.append((line.run, encode_record(line.text, line.pointer)))
            link.send(records, link.partitions)
            self._bytes_taken += sum([len(self._lines.popleft().text) for _ in range(count)])
            self._budget.spend(size)
            self._on_progress()
            time.sleep(self._budget.wait())
            if size < _BYTES_AT_ONCE:
                self._hurried.wait(_REST_SECONDS)
