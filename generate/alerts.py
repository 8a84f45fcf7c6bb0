"""Each check's Prometheus rule, and the promtool case in which it fires and ends."""

import json
from textwrap import indent

from generate.text import wrapped
from rolloutwatch_core.checks import CATALOGUE, Check
from rolloutwatch_core.checks.engine.rule import ClockConfig

_ALERTING = [check for check in CATALOGUE.values() if check.words.alert]

_RULE = """\
- alert: {alert}
  expr: {expr}
  labels: *finding_labels
  annotations:
    summary: {summary}
    description: *finding_description
    page_url: *run_page
    runbook_url: http://127.0.0.1:9847/runbook#{anchor}
"""

_UNLESS_BEHIND = """\
|
    # It goes by the clock, so a monitor that is behind would raise it for healthy runs.
    # Being behind takes up to 2 minutes to show. An alert that is older than that was real, and stays.
    (
      {finding}
      unless on (job, namespace) max_over_time(partition:rolloutwatch_commit_age_seconds:min[2m]) > 120
      unless on (job, namespace) partition:rolloutwatch_overdue_records:min > 0
    )
    or (
      run:rolloutwatch_finding:max
      and on (job, namespace, run, split, source, check) ALERTS{{alertname="{alert}"}}
      and on (job, namespace, run, split, source, check) ALERTS{{alertname="{alert}"}} offset 2m
    )"""

_CASE = """\
- name: {check} alerts for as long as it leads an incident
  interval: 1m
  input_series:
    - series: 'rolloutwatch_finding{{run="r",check="{check}",severity="warning"}}'
      values: _ 1 stale
    - series: 'rolloutwatch_incident{{run="r",check="{check}",severity="warning",incident="i"}}'
      values: _ 1 stale
  alert_rule_test:
    - {{alertname: {alert}, eval_time: 0m, exp_alerts: []}}
    - alertname: {alert}
      eval_time: 1m
      exp_alerts:
        - exp_labels: {{run: r, check: {check}, severity: warning}}
          exp_annotations:
            summary: {summary}
            description: 'Run r: {check}.'
            page_url: http://127.0.0.1:9847/#run=r
            runbook_url: http://127.0.0.1:9847/runbook#{anchor}
    - {{alertname: {alert}, eval_time: 2m, exp_alerts: []}}
  promql_expr_test:
    - {{expr: 'count(ALERTS{{alertstate="firing"}})', eval_time: 1m, exp_samples: [{{value: 1}}]}}
"""


def names() -> str:
    """Matchers that leave out every check with an alert of its own."""
    return wrapped(", ".join(f'check!="{check.name}"' for check in _ALERTING), " " * 12)


def rules() -> str:
    return indent("\n".join(_RULE.format(expr=_expr(check), **_words(check)) for check in _ALERTING), " " * 6)


def promtool_cases() -> str:
    return indent("\n".join(_CASE.format(**_words(check)) for check in _ALERTING), "  ")


def _expr(check: Check) -> str:
    finding = f'run:rolloutwatch_finding:max{{check="{check.name}"}}'
    if issubclass(check.settings, ClockConfig):
        return _UNLESS_BEHIND.format(finding=finding, alert=check.words.alert)
    return finding


def _words(check: Check) -> dict[str, str]:
    summary = json.dumps(check.words.summary)
    return {"check": check.name, "alert": check.words.alert, "anchor": check.words.alert.lower(), "summary": summary}
