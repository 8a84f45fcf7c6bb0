"""One run's part of `/metrics`, as it stood when it was last written."""

import logging
from collections import ChainMap
from collections.abc import Iterator
from itertools import islice
from math import log2

from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.schema.stop_classes import StopClasses
from rolloutwatch_exporters.prometheus import step_values, values
from rolloutwatch_exporters.prometheus.exposition import Text, text_of
from rolloutwatch_exporters.prometheus.metrics import Metric
from rolloutwatch_exporters.prometheus.values import Counters, Series

_STEPS_FOR_SIGNALS = 4
"""A trainer sends a step's signals after its rollouts, so the newest signals are rarely in the newest step."""
_UNCHANGED_WEIGHT = 0.3
"""Time alone ends windows and raises findings, though seldom."""

log = logging.getLogger(__name__)


class _StepText:
    """Three quarters of the series belong to past steps, so each step's are written once."""

    __slots__ = ("as_latest", "by_step", "signals")

    def __init__(self, run: str, step: Step, stop_classes: StopClasses, is_latest: bool) -> None:
        summary = step.summary()
        self.signals = summary.signal_values()
        figures = step_values.values_of(step, summary, stop_classes)
        self.by_step = text_of(step_values.step_series(run, step, figures))
        latest = step_values.latest_series(run, step, figures, summary, stop_classes) if is_latest else ()
        self.as_latest = text_of(latest)


class RunText:
    def __init__(self, monitor: Monitor, noticed_at: float) -> None:
        self.texts: list[Text] = []
        """Empty until the first `write`."""
        self.written_at = noticed_at
        self._monitor = monitor
        self._basis: tuple[object, ...] = ()
        self._samples = 0
        self._steps: dict[Step, _StepText] = {}
        self._counters = Counters()
        self._has_failed = False

    def urgency(self, view: RunView, now: float) -> float:
        """Its age in seconds, weighted so that a run with a new step comes before a flood of tiny runs."""
        age = abs(now - self.written_at)
        if self._basis == self._basis_of(view):
            return _UNCHANGED_WEIGHT * age
        return (age + 1) * max(log2(2 + abs(view.state.samples - self._samples)) / 2, 1)

    def write(self, view: RunView, now: float) -> None:
        self._basis, self._samples, self.written_at = self._basis_of(view), view.state.samples, now
        series: list[Series] = []
        texts: list[Text] = []
        has_failed = False
        # Apart, so that a step that cannot be shown does not hide its run's alerts.
        for part in self._run_series(view, now), self._step_series(view, texts):
            try:
                series += part
            except Exception:
                if not (self._has_failed or has_failed):
                    log.exception("some series of run %r are left out of /metrics", view.name)
                has_failed = True
        series += [(Metric.RUN_EXPORT_FAILED, (view.name,), 1)] * has_failed
        self.texts, self._has_failed = [text_of(self._counters.never_falling(series)), *texts], has_failed

    def _basis_of(self, view: RunView) -> tuple[object, ...]:
        return view, self._monitor.config, self._monitor.marks.get(view.name)

    def _run_series(self, view: RunView, now: float) -> Iterator[Series]:
        yield from values.run_series(view.name, view.state, now)
        report = self._monitor.judge(view, now)
        yield Metric.RUN_FINISHED, (view.name,), report.view.state.finished
        yield from values.finding_series(view.name, report.diagnosis)

    def _step_series(self, view: RunView, texts: list[Text]) -> Iterator[Series]:
        """Most are text that is already written, which goes into `texts`."""
        config, earlier, self._steps = self._monitor.config, self._steps, {}
        wanted = config.export.recent_steps
        for split, timeline in view.timelines.items():
            recent: list[_StepText] = []
            for step in islice((step for step in reversed(timeline) if step.weight), max(wanted, _STEPS_FOR_SIGNALS)):
                if (text := earlier.get(step)) is None or not (recent or text.as_latest):
                    text = _StepText(view.name, step, config.stop_reasons, is_latest=not recent)
                text.as_latest = {} if recent else text.as_latest
                recent.append(self._steps.setdefault(step, text))
            signals = ChainMap(*[one.signals for one in recent[:_STEPS_FOR_SIGNALS]])
            yield from step_values.signal_series(view.name, split, signals)
            texts += [one.as_latest for one in recent[:1]]
            texts += [one.by_step for one in recent[:wanted]][::-1]
