"""`POST /api/ingest`. docs/ingest.md describes it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import msgspec
from aiohttp import web

from rolloutwatch_core.formats.receipt import Receipt, Refused
from rolloutwatch_core.schema import limits
from rolloutwatch_exporters.http.routing import is_from_another_site, whole_number

_MOST_HELD_BYTES = 8 * limits.MAX_INGEST_BYTES
_MOST_REQUESTS = 512
_BODY_SECONDS = 60
_TOO_LARGE = f"a request holds at most {limits.MAX_INGEST_BYTES >> 20} MiB, after decompression; send it in parts"
_BUSY = "too many requests are under way; send it again shortly"
_WRITING = ThreadPoolExecutor(16, "ingest")
"""They mostly wait for Kafka or the disk."""


class Receiver(Protocol):
    """Both raise `Refused`."""

    def admit(self) -> None:
        """It does not block."""

    def receive(self, body: bytes, run: str | None, partitions: int | None) -> Receipt:
        """Returns once all that it accepts is durable."""


class Ingest:
    def __init__(self, receiver: Receiver | None) -> None:
        self._receiver = receiver
        self._bodies: dict[int, bytearray] = {}
        """Of the requests that are under way."""

    async def answer(self, request: web.Request) -> web.Response:
        self._bodies[id(request)] = body = bytearray()
        try:
            receipt = await self._receive(request, body)
        except Refused as refusal:
            headers = {"Retry-After": "1"} if refusal.status in (429, 503) else {}
            return web.json_response({"error": str(refusal)}, status=refusal.status, headers=headers)
        finally:
            del self._bodies[id(request)]
        # With any line taken the request succeeds, or a sender that retries failures would send that line twice.
        status = 400 if receipt.rejected and not receipt.accepted else 200
        return web.Response(body=msgspec.json.encode(receipt) + b"\n", status=status, content_type="application/json")

    async def _receive(self, request: web.Request, body: bytearray) -> Receipt:
        if self._receiver is None:
            raise Refused(404, "this monitor takes no samples; start `rolloutwatch serve` with --ingest")
        if is_from_another_site(request):
            raise Refused(403, "another site's page may not write to this monitor")
        if unknown := request.query.keys() - {"run", "partitions"}:
            raise Refused(400, f"{min(unknown)!r} is no parameter of this route, which takes `run` and `partitions`")
        if (request.content_length or 0) > limits.MAX_INGEST_BYTES:
            raise Refused(413, _TOO_LARGE)
        if len(self._bodies) > _MOST_REQUESTS:
            raise Refused(429, _BUSY)
        run, partitions = request.query.get("run", "").strip(), max(whole_number(request, "partitions"), 0)
        self._receiver.admit()
        try:
            await asyncio.wait_for(self._read(request, body), _BODY_SECONDS)
        except asyncio.TimeoutError:
            raise Refused(408, f"the body did not arrive within {_BODY_SECONDS} s") from None
        except web.RequestPayloadError:
            raise Refused(400, "the body is not encoded as its headers say") from None
        return await asyncio.wrap_future(_WRITING.submit(self._receiver.receive, bytes(body), run, partitions or None))

    async def _read(self, request: web.Request, body: bytearray) -> None:
        async for chunk in request.content.iter_any():
            if len(body) + len(chunk) > limits.MAX_INGEST_BYTES:
                raise Refused(413, _TOO_LARGE)
            if sum(map(len, self._bodies.values())) + len(chunk) > _MOST_HELD_BYTES:
                raise Refused(429, _BUSY)
            body += chunk
