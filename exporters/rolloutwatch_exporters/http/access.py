"""Who may ask: the host that a request must name, and the token that it must bring."""

import base64
import hashlib
import hmac
import ipaddress
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from rolloutwatch_core.formats.receipt import INGEST_PATH
from rolloutwatch_exporters.http.routing import failure

_PROBES = ("/healthz", "/readyz")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def scrape_key(token: str) -> str:
    """Opens /metrics/<key> and nothing else, for a scraper that cannot send a header. The chart works it out too."""
    return hashlib.sha256(f"metrics {token}".encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Access:
    token: Callable[[], str] | None = None
    """Asked at each request, so that a rotated token takes effect."""
    ingest_token: Callable[[], str] | None = None
    """It lets a worker send samples, and nothing else."""
    guards_metrics: bool = True
    any_host: bool = False
    """Otherwise a request must name loopback or `public_host`. By DNS rebinding, any web page can reach a loopback
    server, though only under a name of its own."""
    public_host: str | None = None
    transcripts_to_any_host: bool = False

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _PROBES:
            host = _named_host(request)
            if not (self.any_host or is_loopback(host) or host == self.public_host):
                raise failure(web.HTTPForbidden, "this monitor answers only at a loopback address, or at --public-url")
            if not self._is_let_in(request):
                refusal = failure(web.HTTPUnauthorized, "this monitor needs its token")
                refusal.headers["WWW-Authenticate"] = 'Basic realm="rolloutwatch: the token is the password"'
                raise refusal
        return await handler(request)

    def shows_transcripts_to(self, request: web.Request) -> bool:
        return self.transcripts_to_any_host or is_loopback(_named_host(request))

    def _is_let_in(self, request: web.Request) -> bool:
        is_ingest = request.path == INGEST_PATH
        if self.ingest_token and hmac.compare_digest(_offered_token(request), self.ingest_token().encode()):
            return is_ingest
        if self.token is None:
            return not (is_ingest and self.ingest_token)
        token = self.token()
        if request.path == "/metrics" and not self.guards_metrics:
            return True
        if (key := request.match_info.get("scrape_key")) is not None:
            return not self.guards_metrics or hmac.compare_digest(key, scrape_key(token))
        return hmac.compare_digest(_offered_token(request), token.encode())


def _named_host(request: web.Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('Host', 'localhost')}").hostname or ""
    except ValueError:
        return ""


def _offered_token(request: web.Request) -> bytes:
    """Programs send the token as a bearer; browsers ask for it as the password of any user."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
