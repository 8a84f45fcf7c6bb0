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
    is_escalation: bool


def pages_of(view):
    """The pages, and the findings at the end."""
    config, pages, findings = Config(), [], []
    now = view.state.last_arrival
    diagnoser, ledger = (
        Diagnoser(view.name, config),
        Ledger(config, State(now, {view.name: WatchedRun(0)}), lambda *_: now),
    )
    for number, steps in groupby(_as_they_came(view), lambda step: step.step):
        latest = RunView(view.name, view.state, steps)
        diagnosis = diagnoser.diagnose(latest, None)
        diagnoser.settle(keep=0)
        news = ledger.news([RunReport(latest, diagnosis)], now)
        pages += [Page(number, notice.finding, notice.event == "escalated") for notice in news if notice.is_page]
        findings = diagnosis.findings
    return pages, findings


def _as_they_came(view):
    ranks = {}
    for step in max(view.history.values(), key=len):
        ranks.setdefault(step.attempt, len(ranks))
    return sorted(view.every_step, key=lambda step: (ranks.get(step.attempt, 0), step.step))
