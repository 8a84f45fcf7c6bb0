"""Requests to `rolloutwatch serve`. They go directly: no proxy, and no redirect that could take the token away."""

import encodings.idna  # noqa: F401  The first connection would import it, where a fork could catch it half-way.
import http.client
import os
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import msgspec

from rolloutwatch_connection.connection import SettingError, Unreachable, read_secret


def error_in(answer: bytes) -> str | None:
    """What a monitor said was wrong. None if the answer is not one of its refusals."""
    try:
        return msgspec.json.decode(answer, type=dict[str, str]).get("error")
    except msgspec.DecodeError:
        return None


class Endpoint:
    """`setting` is where the URL came from, and the first of `tokens` that is set holds the token."""

    def __init__(self, url: str, setting: str, *tokens: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise SettingError(f"{setting} must be like http://host:9847; a token goes in {tokens[0]}")
        self.host, self.setting, self._base, self._tokens = parts.netloc, setting, parts.path.rstrip("/"), tokens
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None

    @contextmanager
    def opened(self, target: str, seconds: float, sent: bytes, kind: str) -> Iterator[http.client.HTTPResponse]:
        """With something to be `sent`, of the media type `kind`, it is a POST. Raises `Unreachable`, `SettingError`."""
        headers = self._authorization() | ({"Content-Type": kind.encode()} if sent else {})
        try:
            with closing(self._connection(seconds)) as connection:
                connection.request("POST" if sent else "GET", self._base + target, sent or None, headers)
                with connection.getresponse() as response:
                    if response.status == 401:
                        raise SettingError(
                            f"the monitor at {self.host} needs its token (HTTP 401); check {self._tokens[0]}"
                        )
                    yield response
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise Unreachable(f"cannot reach the monitor at {self.host}: {reason}") from None

    def not_a_monitor(self, status: int) -> str:
        if status == 503:
            return f"the monitor at {self.host} answered HTTP 503; it is not ready"
        return (
            f"what answered HTTP {status} at {self.host} is not a rolloutwatch monitor, or is too old for this; "
            f"check {self.setting}, or upgrade the monitor"
        )

    def _connection(self, seconds: float) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(self.host, timeout=seconds, context=self._tls)
        return http.client.HTTPConnection(self.host, timeout=seconds)

    def _authorization(self) -> dict[str, bytes]:
        for variable in self._tokens:
            if token := read_secret(os.environ, variable):
                if not token.isprintable():  # http.client would refuse it too, and quote it.
                    raise SettingError(f"{variable} holds a line break or another control character")
                return {"Authorization": b"Bearer " + token.encode()}
        return {}
