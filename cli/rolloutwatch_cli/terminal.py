"""A report for a terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rolloutwatch_cli.console import describe_rejection, printable
from rolloutwatch_core.metrics import metrics_of
from rolloutwatch_core.monitor import Monitor, RunReport

_STEPS_SHOWN = 10
_REJECTIONS_SHOWN = 10


def print_report(monitor: Monitor, reports: list[RunReport]) -> None:
    console = Console()
    for view, diagnosis in reports:
        console.print(Text(printable(view.name), "bold"))
        for finding in diagnosis.findings:
            console.print(Text(printable(f"{finding.severity} {finding.check}: {finding.message}")))
        table = Table("step", "split", "samples", "no reward", "errors", "reward", "turns p50", "p99", box=None)
        for step in [step for step in view.steps if step.samples][-_STEPS_SHOWN:]:
            metrics = metrics_of(step.summary().total(), monitor.config.stop_reasons)
            keys = ("samples", "reward/missing/count", "error/count", "reward/mean", "num_turn/p50", "num_turn/p99")
            cells = [f"{metrics[key]:.4g}" if key in metrics else "" for key in keys]
            table.add_row(str(step.step), Text(printable(step.split)), *cells)
        console.print(table)
    for rejection in monitor.rejections()[:_REJECTIONS_SHOWN]:
        console.print(Text(printable(f"skipped {describe_rejection(rejection)}")))
