"""Reads long runs ahead of their first visitor, for the store to keep. A short one is read in no time."""

import logging
import threading
import time
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler

from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_exporters.page.charted import ALL_SOURCES
from rolloutwatch_exporters.page.history import History, steps_of
from rolloutwatch_exporters.page.series import splits_of

LONG_RUN = 250
"""A run is read ahead whenever it has gained more steps than this."""
_SOURCES_WARMED = 8
_WORK_SECONDS = 0.05
_REST_SECONDS = 0.01
_ROUND_SECONDS = 2.0

logger = logging.getLogger(__name__)


class Warmer:
    def __init__(self, monitor: Monitor, history: History) -> None:
        self._monitor = monitor
        self._history = history
        self._stopped = threading.Event()
        self._requests = 0
        self._warmed: dict[tuple[str, bool], int] = {}
        """How many steps each run had when it was last read: as a whole, and by source."""

    @web.middleware
    async def giving_way(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Sharing the interpreter with the warmer would double the time of a scrape."""
        self._requests += 1
        try:
            return await handler(request)
        finally:
            self._requests -= 1

    async def running(self, _: web.Application) -> AsyncIterator[None]:
        threading.Thread(target=self._keep_warm, name="page-warmer", daemon=True).start()
        yield
        self._stopped.set()

    def warm(self) -> None:
        """The most recently active runs first, and every run as a whole before any one's sources."""
        views = sorted(self._monitor.views(), key=lambda view: -view.state.last_arrival)
        lengths = {view.name: self._monitor.steps_seen(view.name) for view in views}
        self._warmed = {key: length for key, length in self._warmed.items() if length <= lengths.get(key[0], -1)}
        for by_source in False, True:
            for name, length in lengths.items():
                is_due = length - self._warmed.get((name, by_source), 0) > LONG_RUN
                if is_due and not self._stopped.is_set() and (view := self._monitor.view(name)):
                    self._read(view, by_source)
                    self._warmed[name, by_source] = length

    def _read(self, view: RunView, by_source: bool) -> None:
        split = splits_of(view)[0]
        if not by_source:
            self._fill(view, split, ALL_SOURCES)
        elif len(sources := self._history.table_to_save(view.name, split, ALL_SOURCES).sources()) > 1:
            for source in sources[:_SOURCES_WARMED]:  # One table at a time, since a long run's are large.
                self._fill(view, split, source)

    def _fill(self, view: RunView, split: str, source: str) -> None:
        table, steps, rest_at = self._history.table_to_save(view.name, split, source), steps_of(view, split), 0.0
        for step in reversed(steps):
            if not table.has(step):
                while self._requests or time.monotonic() >= rest_at:
                    if self._stopped.wait(_REST_SECONDS):
                        return
                    rest_at = time.monotonic() + _WORK_SECONDS
                table.read(step, step.summary())
        self._history.save(view.name, split, source, table, steps)
        self._history.trim()

    def _keep_warm(self) -> None:
        """It waits for a backlog to be read and judged, which needs the memory and would outdate its tables."""
        monitor, pause = self._monitor, 0.0
        while not self._stopped.wait(pause):
            is_free = monitor.has_started and not (monitor.runs_catching_up or monitor.status.files_waiting)
            pause = _ROUND_SECONDS if is_free else 5 * _WORK_SECONDS
            try:
                if is_free:
                    self.warm()
            except Exception:
                logger.exception("could not read ahead for the page")
                pause = 150 * _ROUND_SECONDS
