"""The HTTP server: `/metrics`, the probes, the API and the page."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from rolloutwatch_core.formats.receipt import INGEST_PATH
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_exporters.http import api
from rolloutwatch_exporters.http.access import Access
from rolloutwatch_exporters.http.connections import Connections
from rolloutwatch_exporters.http.ingest import Ingest, Receiver
from rolloutwatch_exporters.http.marks import add_marks
from rolloutwatch_exporters.http.routing import MONITOR
from rolloutwatch_exporters.http.rows import add_rows
from rolloutwatch_exporters.http.runbook import serve_runbook
from rolloutwatch_exporters.http.scraping import Scraping
from rolloutwatch_exporters.marks_keeper import MarksKeeper
from rolloutwatch_exporters.page.routes import add_page
from rolloutwatch_exporters.prometheus.collector import MonitorCollector
from rolloutwatch_exporters.prometheus.metrics import Metric
from rolloutwatch_exporters.prometheus.values import Series
from rolloutwatch_store import Store
from rolloutwatch_store.rows import Explorer, Transcripts

_CONNECTIONS = web.AppKey("connections", Connections)
_DEAD_FEED = "the feed has died, or is stuck: nothing new is being counted"


def build_app(
    monitor: Monitor,
    access: Access | None = None,
    is_fed: Callable[[], bool] = lambda: True,
    *,
    transcripts: Transcripts | None = None,
    more_series: Callable[[], Iterable[Series]] = tuple,
    marks: MarksKeeper | None = None,
    receiver: Receiver | None = None,
) -> web.Application:
    """`is_fed` tells whether the feed is at work. `more_series` are added to each scrape."""
    access, keeper = access or Access(), marks or MarksKeeper(monitor)
    collector, connections = MonitorCollector(monitor), Connections()

    def feed_problem() -> str | None:
        """A dead feed cannot report itself."""
        problem = None if is_fed() else _DEAD_FEED
        if (monitor.status.problem == _DEAD_FEED) != bool(problem):
            monitor.status = monitor.status._replace(problem=problem)
        return problem

    def scrape() -> bytes:
        return collector.scrape(feed_problem() is None, [*more_series(), (Metric.MARKS_UP, (), keeper.is_up)])

    async def live(_: web.Request) -> web.Response:
        return _probe(feed_problem())

    async def ready(_: web.Request) -> web.Response:
        """It stays ready through an outage of Kafka: its last numbers, and `feed_up`, are better than none."""
        return _probe(
            feed_problem() or (None if monitor.has_started else monitor.status.problem or "still catching up")
        )

    app = web.Application(middlewares=[connections.tracking, access.guard])
    app[MONITOR], app[_CONNECTIONS] = monitor, connections
    app.cleanup_ctx.append(collector.running)
    metrics = Scraping(scrape).answer
    app.add_routes([web.get("/metrics", metrics), web.get("/metrics/{scrape_key:[0-9a-f]+}", metrics)])
    app.add_routes([web.get("/healthz", live), web.get("/readyz", ready), web.get("/runbook", serve_runbook)])
    app.add_routes([*api.ROUTES, web.post(INGEST_PATH, Ingest(receiver).answer)])
    rows = monitor.rows if isinstance(monitor, Store) else None
    with_text, without_text = Explorer(rows, monitor, transcripts), Explorer(rows, monitor)
    add_rows(app, lambda request: with_text if access.shows_transcripts_to(request) else without_text)
    add_marks(app, keeper)
    add_page(app)
    app.on_response_prepare.append(_add_safety_headers)
    return app


def _probe(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)


async def _add_safety_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address to open. Raises OSError if the port cannot be had."""
    # Cancelling a handler whose client has left takes its work off the queue.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2, handler_cancellation=True)
    await runner.setup()
    assert runner.server is not None
    closing = asyncio.create_task((app.get(_CONNECTIONS) or Connections()).keep_closing(runner.server))
    try:
        await web.TCPSite(runner, host, port).start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        closing.cancel()
        await runner.cleanup()
