"""Keeps every run's series written, so that a scrape takes about the same time however much has happened.

A thread judges and writes the runs as they change. A scrape brings them up to date for a moment longer, which in a
small fleet is enough for all, and then gives what there is.
"""

import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable

from prometheus_client import ProcessCollector, generate_latest

from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_exporters.prometheus import values
from rolloutwatch_exporters.prometheus.exposition import joined, text_of
from rolloutwatch_exporters.prometheus.metrics import Metric
from rolloutwatch_exporters.prometheus.run_text import RunText
from rolloutwatch_exporters.prometheus.values import Counters, Series

_SCRAPE_SECONDS = 0.25
_TURN_SECONDS = 0.2
"""These two are CPU time, for writing runs."""
_DUE_FROM = 5.0
"""Of urgency. The thread leaves fresher runs to the scrapes."""
_IDLE_SECONDS = 1.0
_OUTDATED_SECONDS = 60

log = logging.getLogger(__name__)


class MonitorCollector:
    def __init__(self, monitor: Monitor, clock: Callable[[], float] = time.time) -> None:
        self._monitor, monitor.is_starting = monitor, True
        self._clock = clock
        self._runs: dict[str, RunText] = {}
        self._counters = Counters()
        self._lock = threading.Lock()
        self._process = ProcessCollector(registry=None)

    def scrape(self, is_fed: bool = True, more: Iterable[Series] = ()) -> bytes:
        """`is_fed` tells whether the feed is at work, which a dead one cannot say for itself."""
        with self._lock:
            status = self._monitor.status
            if status.ready:
                self._write(_SCRAPE_SECONDS, due_from=0)
            status = status._replace(ready=status.ready and not self._monitor.is_starting)
            series = [*values.pipeline_series(self._monitor, status, is_fed), *more]
            runs = list(self._runs.values()) if status.ready else []
            outdated = sum(self._clock() - run.written_at > _OUTDATED_SECONDS for run in runs)
            series += [(Metric.RUNS_OUTDATED, (), outdated)] * status.ready
            texts = [text_of(self._counters.never_falling(series)), *(text for run in runs for text in run.texts)]
            return joined(texts, generate_latest(self._process))

    async def running(self, _: object) -> AsyncIterator[None]:
        stopped = threading.Event()
        threading.Thread(target=self._keep_writing, args=[stopped], name="metrics", daemon=True).start()
        yield
        stopped.set()

    def _keep_writing(self, stopped: threading.Event) -> None:
        pause = 0.0
        while not stopped.wait(pause):
            try:
                pause = self._take_a_turn() if self._monitor.status.ready else 0.02
            except Exception:
                log.exception("could not prepare /metrics")
                pause = _OUTDATED_SECONDS

    def _take_a_turn(self) -> float:
        """Returns the pause before the next. Once it is ready, it leaves the feed half of the interpreter."""
        with self._lock:
            has_more = self._write(_TURN_SECONDS, _DUE_FROM)
        return 0.001 if self._monitor.is_starting else _TURN_SECONDS if has_more else _IDLE_SECONDS

    def _write(self, seconds: float, due_from: float) -> bool:
        """The most urgent first. True if the time was not enough."""
        now = self._clock()
        views = [view for view in self._monitor.views() if self._is_exported(view, now)]
        self._runs = runs = {view.name: self._runs.get(view.name) or RunText(self._monitor, now) for view in views}
        is_starting = self._monitor.is_starting
        urgencies = {view: runs[view.name].urgency(view, now) for view in views}
        due = [view for view in views if not runs[view.name].texts or urgencies[view] >= due_from]
        due.sort(key=lambda view: (is_starting and not runs[view.name].texts, urgencies[view]))
        deadline = time.thread_time() + seconds
        while due and time.thread_time() < deadline:
            view = due.pop()
            runs[view.name].write(view, self._clock())
        self._monitor.is_starting &= not all(run.texts for run in runs.values())
        return bool(due)

    def _is_exported(self, view: RunView, now: float) -> bool:
        config = self._monitor.config.export
        return now - view.state.last_arrival <= (
            config.finished_seconds if self._monitor.as_marked(view).state.finished else config.idle_seconds
        )
