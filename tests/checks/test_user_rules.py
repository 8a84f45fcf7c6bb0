"""The user's own rules, on any metric of a step."""

import random

import pytest

from rolloutwatch_core.checks.settings import ConfigError
from rolloutwatch_core.config import parse_config
from tests.checks.runs import Run, pages, report, steps, steps_of

TWO_SOURCES = {"source": lambda place: ("swe", "sql")[place // 4 % 2]}


def rule(name="format", metric="extra/ok_format/mean", **keys):
    lines = [f"{key} = {value!r}" for key, value in {"name": name, "metric": metric, **keys}.items()]
    return "\n".join(["[[rules]]", *lines, ""])


def formatted(chance, count=40, **fields):
    rng = random.Random(0)
    return [one | {"extras": {"ok_format": rng.random() < chance(one)}} for one in steps(range(count), 128, **fields)]


def broken(since=20, until=99, source=None):
    return lambda one: 0.6 if since <= one["step"] < until and source in (None, one.get("source")) else 0.99


def test_a_threshold_pages_after_its_steps_with_its_advice_and_ends():
    [finding] = report(formatted(broken(20, 30)), rule(below=0.9, advice="Look at the template."))
    assert (finding.check, finding.subject, finding.severity) == ("rule", "format", "warning")
    assert (steps_of(finding), finding.active) == ((20, 22, 29), False)
    assert "extra/ok_format/mean was below 0.9 for 10 steps in a row" in finding.message
    assert finding.message.endswith("Look at the template.")


def test_a_breach_that_is_too_short_is_none():
    assert report(formatted(broken(20, 24)), rule(below=0.9, steps=5)) == []


@pytest.mark.parametrize(("change", "expected"), [("falls", [(20, 22, 39)]), ("rises", [])])
def test_a_change_needs_no_threshold(change, expected):
    assert list(map(steps_of, report(formatted(broken()), rule(change=change)))) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"source": "sw*", "severity": "critical"}, [("rule", "critical", "swe")]),
        ({"source": "sql"}, []),
        ({}, [("rule", "warning", None)]),
        ({"split": "val"}, []),
        ({"severity": "info"}, []),
    ],
)
def test_globs_choose_where_it_is_judged(keys, expected):
    assert pages(report(formatted(broken(source="swe"), **TWO_SOURCES), rule(below=0.9, **keys))) == expected


def test_a_rule_for_other_runs_leaves_the_metric_to_shift():
    assert [one.check for one in report(formatted(broken()), rule(below=0.9, run="other-*"))] == ["shift"]


def test_two_rules_are_two_incidents():
    samples = [one | {"duration": 10 + 5 * (one["step"] >= 20)} for one in formatted(broken())]
    findings = report(samples, rule(below=0.9) + rule("slow", "duration/p50", above=12))
    assert sorted(one.subject for one in findings if one.alerts) == ["format", "slow"]


def test_signals_and_counts_that_are_absent_are_metrics_too():
    signals = [{"event": "signals", "step": n, "values": {"clip": 0.1 * (n >= 5)}} for n in range(10)]
    samples = steps(range(5), 16, stop_reason="submit") + steps(range(5, 10), 16, stop_reason="stop")
    config = rule("clip", "signal/clip", above=0.05) + rule("submits", "stop_reason/submit/ratio", below=0.5)
    assert {(one.subject, one.first_step) for one in report(samples + signals, config)} == {("clip", 5), ("submits", 5)}


def test_a_metric_that_is_never_sent_is_listed_as_blind():
    assert Run(steps(range(3)), rule(below=0.9)).diagnosis().blind["rule"] == "extra/ok_format/mean (for format)"
    assert "rule" not in Run(formatted(broken(), 3), rule(below=0.9)).diagnosis().blind


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (rule(), "`below` or `above`"),
        (rule(below=1, change="falls"), "`below` or `above`"),
        (rule(below=float("nan")), "needs either a number"),
        (rule(below=2, above=1), "always hold"),
        (rule(metric="format_ok", below=1), "not the key of a step's metric"),
        (rule(metric="signal/kl", above=1, source="a"), "takes no `source`"),
        (rule(below=1, stesp=2), "stesp"),
        (rule(below=1) * 2, "two are named 'format'"),
    ],
)
def test_a_wrong_rule_is_refused_with_the_reason(text, named):
    with pytest.raises(ConfigError, match=named):
        parse_config(text)
