"""A run from the exporter's API."""

import http.client
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from rolloutwatch.feedback.run_reader import Absent, Document, Refused, Unanswered
from rolloutwatch.transport.endpoint import Endpoint, error_in
from rolloutwatch_connection.connection import SettingError, Unreachable

_PATIENCE_SECONDS = 30
"""Bounds the thread that asks. The trainer waits for that thread only as long as it chose to."""
_CHUNK_BYTES = 2**20
_MOST_BYTES = 2**29

T = TypeVar("T")


def run_path(run: str) -> str:
    return f"/api/runs/{quote(run, safe='')}"


class ExporterSource:
    lag = 5.0

    def __init__(self, url: str, setting: str = "ROLLOUTWATCH_URL") -> None:
        if not url:
            raise Unanswered("with Kafka, set ROLLOUTWATCH_URL to the address of `rolloutwatch serve`")
        with _as_unanswered():
            self._endpoint = Endpoint(url, setting, "ROLLOUTWATCH_TOKEN")

    def read(self, run: str, from_step: int) -> Document | None:
        try:
            answer = self.fetch(run_path(run), {"from_step": from_step, "progress": 1}, Document, _PATIENCE_SECONDS)
        except Absent:
            return None
        if answer.get("run") != run:
            raise Unanswered(self._endpoint.not_a_monitor(200))
        return answer

    def fetch(self, path: str, parameters: Mapping[str, object], kind: type[T], seconds: float, sent: bytes = b"") -> T:
        """With JSON that is to be `sent`, it is a POST."""
        deadline, body = time.monotonic() + seconds, bytearray()
        with self.asked(path, parameters, seconds, sent) as response:
            while chunk := response.read1(_CHUNK_BYTES):
                body += chunk
                if time.monotonic() > deadline or len(body) > _MOST_BYTES:
                    raise Unanswered(f"the answer of the monitor at {self._endpoint.host} does not end")
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError:
            raise Unanswered(self._endpoint.not_a_monitor(200)) from None

    @contextmanager
    def asked(
        self, path: str, parameters: Mapping[str, object], seconds: float, sent: bytes = b""
    ) -> Iterator[http.client.HTTPResponse]:
        target = f"{path}?{urlencode(parameters, errors='replace')}"
        with _as_unanswered(), self._endpoint.opened(target, seconds, sent, "application/json") as response:
            if response.status != 200:
                if (said := error_in(response.read(2**16))) is not None:
                    raise (Absent if response.status == 404 else Refused)(said)
                raise Unanswered(self._endpoint.not_a_monitor(response.status))
            yield response


@contextmanager
def _as_unanswered() -> Iterator[None]:
    try:
        yield
    except (SettingError, Unreachable) as error:
        raise Unanswered(str(error)) from None
