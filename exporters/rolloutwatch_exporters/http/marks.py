"""The routes that write marks. docs/api.md describes them."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
from aiohttp import web

from rolloutwatch_core.query.document import Document
from rolloutwatch_core.query.marking import REQUESTS, Refused, Unknown, requested_mark
from rolloutwatch_exporters.http.routing import MONITOR, failure, is_from_another_site
from rolloutwatch_exporters.marks_keeper import MarksKeeper

KEEPER = web.AppKey("marks_keeper", MarksKeeper)
_MOST_BYTES = 16_384
_WRITING = ThreadPoolExecutor(1, "marking")
"""One, so that a limit which was checked still holds when the mark is added."""


def add_marks(app: web.Application, keeper: MarksKeeper) -> None:
    app[KEEPER] = keeper
    app.add_routes([web.post(f"/api/marks/{{kind:{'|'.join(REQUESTS)}}}", _mark)])


async def _mark(request: web.Request) -> web.Response:
    if is_from_another_site(request):
        raise failure(web.HTTPForbidden, "only this monitor's own page may write to it")
    if request.content_type != "application/json":  # No form can send that, and no other site without our consent.
        raise failure(web.HTTPUnsupportedMediaType, "send JSON, with Content-Type: application/json")
    if request.content_length is None or request.content_length > _MOST_BYTES:
        error = f"a request needs a Content-Length of at most {_MOST_BYTES:,} bytes"
        return web.json_response({"error": error}, status=413 if request.content_length else 411)
    monitor, keeper, body = request.app[MONITOR], request.app[KEEPER], await request.read()
    if not monitor.status.ready:
        raise failure(web.HTTPServiceUnavailable, monitor.status.problem or "still catching up")

    def write() -> Document:
        keeper.add(mark := requested_mark(monitor, request.match_info["kind"], body, time.time()))
        return {"mark": mark, "problem": keeper.problem}

    try:
        answer = await asyncio.wrap_future(_WRITING.submit(write))
    except Refused as error:
        raise failure(web.HTTPNotFound if isinstance(error, Unknown) else web.HTTPBadRequest, str(error)) from None
    return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
