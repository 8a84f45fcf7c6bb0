"""Sends batches to `serve --ingest`, for workers that reach no broker."""

import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from rolloutwatch.notices import warn
from rolloutwatch.transport import local_log
from rolloutwatch.transport.endpoint import Endpoint, error_in
from rolloutwatch_connection.connection import Unreachable
from rolloutwatch_core.formats.batch import expanded_size
from rolloutwatch_core.formats.receipt import INGEST_PATH, Receipt

_BYTES_AT_ONCE = 1_000_000
"""What proxies commonly allow a body."""
_ANSWER_SECONDS = 30
_TRIES_WHEN_BUSY = 30


class HttpLink:
    rest_seconds = 1.0

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url, "ROLLOUTWATCH_INGEST_URL", "ROLLOUTWATCH_INGEST_TOKEN", "ROLLOUTWATCH_TOKEN")
        self.partitions = self._post([], "").partitions

    def send(self, records: Iterable[tuple[str, bytes]], partitions: int) -> None:
        waiting: list[bytes] = []
        size, query = 0, f"?partitions={partitions}"
        for _, record in records:
            own = max(local_log.framed_size(record), expanded_size(record))
            if waiting and size + own > _BYTES_AT_ONCE:
                self._post(waiting, query)
                waiting, size = [], 0
            waiting.append(record)
            size += own
        if waiting:
            self._post(waiting, query)

    def close(self) -> None:
        """Each request has a connection of its own."""

    def _post(self, records: list[bytes], query: str) -> Receipt:
        body = local_log.HEADER + local_log.framed(records)
        for _ in range(_TRIES_WHEN_BUSY):
            with self._endpoint.opened(INGEST_PATH + query, _ANSWER_SECONDS, body, "application/octet-stream") as reply:
                status, answer = reply.status, reply.read(2**20)
            if status != 429:
                break
            time.sleep(1)
        with suppress(msgspec.DecodeError):
            receipt = msgspec.json.decode(answer, type=Receipt)
            if status == 200:
                for problem in receipt.problems:
                    warn("refused", f"the monitor at {self._endpoint.host} refused a batch: {problem.error}")
                return receipt
        if (said := error_in(answer)) is not None:
            raise Unreachable(f"the monitor at {self._endpoint.host} answered HTTP {status}: {said}")
        raise Unreachable(self._endpoint.not_a_monitor(status))
