"""Runs as the JSON that `report --json` prints and the API returns."""

from typing import Any

import msgspec

from rolloutwatch_core.metrics import metrics_of
from rolloutwatch_core.monitor import RunReport
from rolloutwatch_core.stop_classes import StopClasses
from rolloutwatch_core.summary import NO_SOURCE
from rolloutwatch_core.views import Step

Document = dict[str, Any]


def step_document(step: Step, stop_classes: StopClasses) -> Document:
    summary = step.summary()
    return {
        "step": step.step,
        "split": step.split,
        "attempt": step.attempt or None,
        "metrics": metrics_of(summary.total(), stop_classes),
        "sources": {
            source: metrics_of(part, stop_classes)
            for source, part in sorted(summary.sources.items())
            if source != NO_SOURCE and part.samples
        },
    }


def run_outline(report: RunReport) -> Document:
    """A run without its steps."""
    view, diagnosis = report
    return {
        "run": view.name,
        "finished": view.state.finished,
        "samples": view.state.samples,
        "lost": sum(view.state.lost.values()),
        "rejected": view.state.rejected,
        "findings": msgspec.to_builtins(diagnosis.findings),
        "blind": list(diagnosis.blind),
    }


def run_document(report: RunReport, stop_classes: StopClasses, from_step: int = 0) -> Document:
    steps = [step_document(step, stop_classes) for step in report.view.steps if step.samples and step.step >= from_step]
    return {**run_outline(report), "steps": steps}
