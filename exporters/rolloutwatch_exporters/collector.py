"""Builds each scrape from one snapshot of the monitor."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from rolloutwatch_core.monitor import Monitor
from rolloutwatch_core.totals import Totals
from rolloutwatch_core.views import RunView, Step
from rolloutwatch_exporters import series
from rolloutwatch_exporters.catalogue import TURN_BUCKETS, Metric
from rolloutwatch_exporters.series import Labels, Series


class MonitorCollector(Collector):
    def __init__(self, monitor: Monitor, clock: Callable[[], float] = time.time) -> None:
        self._monitor = monitor
        self._clock = clock
        self._step_series: WeakKeyDictionary[Step, list[Series]] = WeakKeyDictionary()
        self._counters: dict[tuple[str, Labels], float] = {}
        self._lock = threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def scrape(self) -> bytes:
        with self._lock:
            return generate_latest(self._registry)

    def collect(self) -> Iterable[Family]:
        now, status = self._clock(), self._monitor.status
        views = [view for view in self._monitor.views() if self._is_exported(view, now)] if status.ready else []
        families = {
            metric: Family(metric.full_name.removesuffix("_total"), metric.meaning, metric.kind) for metric in Metric
        }
        earlier, self._counters = self._counters, {}

        def add(metric: Metric, labels: Labels, value: float, suffix: str = "", names: Labels = ()) -> None:
            name = metric.full_name + suffix
            if metric.kind != "gauge":
                # A file rewritten with fewer samples must not look like a restart: `increase` would count it all again.
                value = self._counters[name, labels] = max(value, earlier.get((name, labels), 0))
            families[metric].samples.append(Sample(name, dict(zip(names or metric.labels, labels, strict=True)), value))

        for view in views:
            for one in self._run_series(view, now):
                add(*one)
            for split, totals in view.state.totals.items():
                for suffix, extra, value in _turn_histogram(totals):
                    add(
                        Metric.TURNS,
                        (view.name, split, *extra),
                        value,
                        suffix,
                        (*Metric.TURNS.labels, "le")[: 2 + len(extra)],
                    )
        for one in series.pipeline_series(status, self._monitor.cursors()):
            add(*one)
        return [family for family in families.values() if family.samples]

    def _is_exported(self, view: RunView, now: float) -> bool:
        config = self._monitor.config.export
        return now - view.state.last_arrival <= (
            config.finished_seconds if view.state.finished else config.idle_seconds
        )

    def _run_series(self, view: RunView, now: float) -> Iterator[Series]:
        yield from series.run_series(view.name, view.state, now)
        yield from series.finding_series(view.name, self._monitor.judge(view, now).diagnosis)
        wanted = self._monitor.config.export.recent_steps
        for timeline in view.timelines.values():
            recent = list(islice((step for step in reversed(timeline) if step.samples), max(wanted, 1)))
            if recent:
                yield from series.latest_series(view.name, recent[0])
            for step in reversed(recent[:wanted]):
                if step not in self._step_series:
                    self._step_series[step] = list(series.step_series(view.name, step))
                yield from self._step_series[step]


def _turn_histogram(totals: Totals) -> Iterator[tuple[str, Labels, float]]:
    count = sum(totals.turns.values())
    for bound in TURN_BUCKETS:
        yield "_bucket", (f"{bound}.0",), sum([samples for turns, samples in totals.turns.items() if turns <= bound])
    yield "_bucket", ("+Inf",), count
    yield "_count", (), count
    yield "_sum", (), totals.turn_total
