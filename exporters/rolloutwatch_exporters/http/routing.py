"""What the routes share."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.views import RunView

MONITOR = web.AppKey("monitor", Monitor)
_ANSWERING = ThreadPoolExecutor(4, "api")
"""Few, since they share the interpreter with the feed and the scrapes."""


def json_route(answer: Callable[[Monitor, web.Request], Any]) -> Callable[[web.Request], Awaitable[web.Response]]:
    """Runs `answer` on another thread, so that a long run's document does not hold up the probes."""

    async def route(request: web.Request) -> web.Response:
        monitor = request.app[MONITOR]
        if not monitor.status.ready:
            raise failure(web.HTTPServiceUnavailable, monitor.status.problem or "still catching up")
        body = await asyncio.wrap_future(_ANSWERING.submit(lambda: msgspec.json.encode(answer(monitor, request))))
        return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})

    return route


def failure(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    return kind(text=msgspec.json.encode({"error": message}).decode(), content_type="application/json")


def requested_run(monitor: Monitor, name: str, from_step: int = 0) -> RunView:
    if (view := monitor.view(name, from_step)) is None:
        raise failure(web.HTTPNotFound, f"no run is called {name!r}")
    return view


def whole_number(request: web.Request, name: str, default: int = 0) -> int:
    try:
        return int(request.query.get(name, default))
    except ValueError:
        raise failure(web.HTTPBadRequest, f"{name} must be a whole number") from None


def is_from_another_site(request: web.Request) -> bool:
    """A browser says so itself, except over plain HTTP off loopback. Programs send neither header."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    if (origin := request.headers.get("Origin")) is None:
        return False
    try:
        return urlsplit(origin).netloc not in (request.host, request.headers.get("X-Forwarded-Host"))
    except ValueError:
        return True
