import random

import pytest

from rolloutwatch_core.checks import Diagnoser
from rolloutwatch_core.views import Step
from tests.checks.runs import CRASH, START, Run, report, step, steps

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


def test_a_flapping_run_keeps_its_first_finding_and_its_latest():
    samples = [sample for number in range(200) for sample in step(number, 8, share=number % 5 == 0, bad=CRASH)]
    findings = report(samples, "findings.ended_kept = 4")
    assert [one.first_step for one in findings] == [0, 185, 190, 195]
