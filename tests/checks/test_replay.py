import random

import pytest

from rolloutwatch_core.checks import Diagnoser
from rolloutwatch_core.config import parse_config
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.runs.views import RunView
from tests.checks.runs import CRASH, START, Run, report, step, steps
from tests.core.folding import NOW, Lane
from tests.support import runs_of

TROUBLES = [CRASH, {"reward": None}, {"stop_reason": "length"}, {"turns": 1}, {"reward": 0}, {"dropped": True}]


def troubled_run(rng):
    samples = []
    for first in range(0, 30, 5):
        bad, where = rng.choice(TROUBLES) if first else {}, rng.choice(["a", "ab"])
        fields = {"source": lambda place: "ab"[place // 4 % 2], "turns": 8, "stop_reason": "stop", "dropped": False}
        for number in range(first, first + 5):
            part = step(number, rng.choice([32, 64]), **fields)
            samples += [one | bad if one["source"] in where and rng.random() < 0.9 else one for one in part]
    return samples


@pytest.mark.parametrize("seed", range(8))
def test_findings_are_the_same_live_after_a_restart_and_in_a_report(seed):
    rng = random.Random(seed)
    samples = troubled_run(rng)
    arriving = sorted(samples, key=lambda sample: sample["step"] + rng.expovariate(1 if seed % 2 else 0.2))
    run = Run()
    while arriving:
        size = rng.randint(1, 250)
        run.send(arriving[:size])
        del arriving[:size]
        restarted = Diagnoser("run", run.monitor.config).diagnose(run.monitor.view("run"), START)
        assert run.diagnosis(START) == restarted
    assert run.send([{"event": "finish"}]).live() == report(samples) != []


def test_a_new_or_late_sample_unpacks_only_recent_steps(monkeypatch):
    run = Run(steps(range(300), 8))
    run.live()
    unpacked, summary = [], Step.summary
    monkeypatch.setattr(Step, "summary", lambda self: unpacked.append(self.step) or summary(self))
    run.send(step(300, 8)).live()
    assert unpacked == [300]
    run.send(step(295, 1)).live()
    assert 290 < min(unpacked) <= 295


def test_a_step_that_closes_is_not_judged_again(monkeypatch):
    lane = Lane(open_steps=20, close_grace_seconds=0).send(steps(range(40), 8))
    lane.monitor.reports(NOW)
    unpacked, summary = [], Step.summary
    monkeypatch.setattr(Step, "summary", lambda self: unpacked.append(self.step) or summary(self))
    [(view, _)] = lane.send(step(40, 8)).monitor.reports(NOW)
    assert (unpacked, sum(one.closed for one in view.steps)) == ([40], 21)
    assert runs_of(lane.monitor) == runs_of(lane.fresh_monitor())


@pytest.mark.parametrize("seed", range(6))
def test_resuming_from_a_checkpoint_at_any_step_gives_the_findings_of_one_pass(seed):
    rng = random.Random(seed)
    first = [sample | {"attempt": 1, "time": START + sample["step"]} for sample in troubled_run(rng)]
    again = [sample | {"attempt": 2, "time": START + 99} for sample in troubled_run(rng) if sample["step"] >= 22]
    run = Run(first + again + [sample | {"split": "val"} for sample in first if sample["step"] % 5 == 0])
    view, config, checkpoint = run.monitor.view("run"), run.monitor.config, None
    for latest in sorted(view.every_step, key=lambda one: (one.attempt, one.step)):
        diagnoser = Diagnoser("run", config, checkpoint)
        resumed = diagnoser.diagnose(RunView("run", view.state, [latest]), None)
        diagnoser.settle(keep=0)
        checkpoint = diagnoser.checkpoint()
        assert diagnoser.settled[latest.split] == latest.key
    assert resumed == run.diagnosis()
    assert resumed.findings
    assert Diagnoser("run", config, checkpoint).diagnose(view, None) == resumed


def test_a_checkpoint_that_is_damaged_or_of_other_settings_is_ignored():
    run = Run(steps(range(3)))
    diagnoser = Diagnoser("run", run.monitor.config)
    diagnoser.diagnose(run.monitor.view("run"), None)
    diagnoser.settle(keep=1)
    checkpoint = diagnoser.checkpoint()
    assert Diagnoser("run", run.monitor.config, checkpoint).settled["train"].step == 1
    assert Diagnoser("run", run.monitor.config, checkpoint[:-9]).settled == {}
    assert Diagnoser("run", parse_config("checks.truncation.share = 0.1"), checkpoint).settled == {}


def test_a_long_troubled_run_keeps_its_first_finding_and_its_latest():
    samples = [sample for number in range(400) for sample in step(number, 32, share=number % 40 == 0, bad=CRASH)]
    findings = report(samples, "findings.ended_kept = 4\nfindings.relapse_steps = 5")
    findings = [one for one in findings if not one.explained_by and one.reaches("warning")]
    assert [one.first_step for one in findings] == [0, 280, 320, 360]
    assert len({one.id for one in findings} | {one.incident for one in findings}) == 8


ODD_VALUES = {
    "reward": [None, 0, 1, -1e100, 1e-300],
    "reward_status": ["fallback", "deferred"],
    "error": ["TypeError", "no type here", "CancelledError"],
    "stop_reason": ["stop", "length", "max_turns"],
    "turns": [0, 1, 40, "many"],
    "response_tokens": [0, 3, 10**9],
    "duration": [0, 1e9],
    "tool_calls": [0, 5],
    "tool_errors": [0, 9],
    "start_step": [0, 500],
    "dropped": [True, False],
    "repetitive": [True, False],
    "extras": [{"a": 1}, {"b": 0}],
    "source": ["a", "b", None],
    "group": [1, None],
    "time": [0, START, 9e10],
}


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_sent_findings_are_well_formed_and_never_alert_twice(seed):
    rng = random.Random(seed)
    run, fields = Run(config="checks.staleness.max_lag = 20"), {}
    for first in range(0, 48, 4):
        fields |= {name: rng.choice(ODD_VALUES[name]) for name in rng.sample(sorted(ODD_VALUES), 3)}
        others = {name: rng.choice(values) for name, values in ODD_VALUES.items() if rng.random() < 0.3}
        run.send(steps(range(first, first + 4), rng.choice([1, 8, 96]), share=rng.random(), bad=others, **fields))
        findings = run.live(rng.choice([START, None]))
        assert all(one.first_step <= one.raised_at_step <= one.last_step for one in findings)
        assert all(one.count <= one.total for one in findings)
        alerting = [(one.check, one.source) for one in findings if one.alerts]
        assert len(alerting) == len(set(alerting))
