"""The values of the gauges that show a step's metrics."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from operator import methodcaller
from typing import get_args

from rolloutwatch_core.aggregate.curves import Curves
from rolloutwatch_core.aggregate.definition import Definition
from rolloutwatch_core.aggregate.figures import Figures
from rolloutwatch_core.aggregate.summary import NO_SOURCE, Summary
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.schema.stop_classes import StopClasses
from rolloutwatch_exporters.prometheus.metrics import Metric, Scope
from rolloutwatch_exporters.prometheus.values import Labels, Series

MOST_NAMES_BY_STEP = 32
"""Of each of these kinds. Prometheus stores new series for every step, so they get fewer than their caps."""
_BOUNDED_LABELS = ("tool", "timing", "flag", "signal")
_FIRST_SIGNALS = ("entropy", "kl", "grad_norm", "logprob_gap", "updated")

_Values = Callable[[Definition], Mapping[str, float]]

_GAUGES = {
    scope: [(metric, metric.definition) for metric in Metric if metric.definition and metric.scope == scope]
    for scope in get_args(Scope)
}


def step_series(run: str, step: Step, figures: _Values) -> Iterator[Series]:
    return _series("step", (run, step.split, str(step.step)), figures)


def latest_series(
    run: str, step: Step, figures: _Values, summary: Summary, stop_classes: StopClasses
) -> Iterator[Series]:
    yield Metric.LATEST_STEP, (run, step.split), step.step
    yield from _series("latest", (run, step.split), figures)
    for source, part in summary.sources.items():
        if source != NO_SOURCE and part.samples:
            yield from _series(
                "source", (run, step.split, source), methodcaller("by_name", Figures(part, stop_classes))
            )


def values_of(step: Step, summary: Summary, stop_classes: StopClasses) -> _Values:
    signals = dict(sorted(summary.signal_values().items(), key=lambda pair: (pair[0] not in _FIRST_SIGNALS, pair[0])))
    if step.samples:
        return methodcaller("by_name", Figures(summary.total(), stop_classes, signals))
    curves = Curves.of(signals, step.split)
    metrics = {"samples": 0, **curves.metrics, **{f"signal/{name}": value for name, value in curves.signals.items()}}
    return lambda one: {name: value for key, value in metrics.items() if (name := one.name_in(key)) is not None}


def signal_series(run: str, split: str, signals: Mapping[str, float]) -> Iterator[Series]:
    return ((Metric.LATEST_SIGNAL, (run, split, name), value) for name, value in sorted(signals.items()))


def _series(scope: Scope, labels: Labels, values: _Values) -> Iterator[Series]:
    for metric, definition in _GAUGES[scope]:
        most = MOST_NAMES_BY_STEP if scope == "step" and definition.label in _BOUNDED_LABELS else None
        for name, value in islice(values(definition).items(), most):
            yield metric, (*labels, name) if definition.label else labels, value
