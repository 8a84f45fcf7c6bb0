"""Replays a run step by step, and counts its pages as the webhook posts them."""

from itertools import groupby
from typing import NamedTuple

from rolloutwatch_core.checks import Diagnoser
from rolloutwatch_core.checks.findings import Finding
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.monitor import RunReport
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_exporters.webhook.ledger import Ledger
from rolloutwatch_exporters.webhook.memory import State, WatchedRun


class Page(NamedTuple):
    step: int
    finding: Finding


def pages_of(view):
    """The pages, and the findings at the end."""
    config, pages, findings = Config(), [], []
    now = view.state.last_arrival
    diagnoser, ledger = (
        Diagnoser(view.name, config),
        Ledger(config, State(now, {view.name: WatchedRun(0)}), lambda *_: now),
    )
    for number, steps in groupby(view.every_step, lambda step: step.step):
        latest = RunView(view.name, view.state, steps)
        diagnosis = diagnoser.diagnose(latest, None)
        diagnoser.settle(keep=0)
        news = ledger.news([RunReport(latest, diagnosis)], now)
        pages += [Page(number, notice.finding) for notice in news if notice.is_page]
        findings = diagnosis.findings
    return pages, findings
