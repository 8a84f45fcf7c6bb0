"""Real rollouts from tau2-bench, verifiers and verl, against answers computed with json and numpy alone."""

import json

import pytest

from tests.support import command

# Samples, missing rewards, errors, mean reward, stop reasons, turn percentiles, flat groups of all, finding.
ANSWERS = {
    "tau2/telecom.json": (
        (12, 0, 0, 0.5),
        {"user_stop": 6, "max_steps": 5, "too_many_errors": 1},
        (27.5, 99.2, 100.45, 100.89),
        None,
        [],
    ),
    "tau2/airline.json": (
        (12, 1, 1, 1),
        {"user_stop": 11, "infrastructure_error": 1},
        (12.5, 17.7, 20.7, 23.34),
        None,
        [],
    ),
    "verifiers/wiki-search": ((100, 0, 0, 0.77), {"unknown": 100}, (4, 10, 10, 10), None, []),
    "verifiers/wordle": ((15, 0, 0, 1.830014), {"unknown": 15}, (5, 6.6, 7.3, 7.86), (0, 5), []),
    "verifiers/few-errors": (
        (100, 0, 3, 0.578),
        {"game_won": 62, "game_lost": 35, "has_error": 3},
        (5, 6, 6, 7),
        None,
        [],
    ),
    "verifiers/mostly-errors": (
        (100, 0, 98, 0.059),
        {"has_error": 98, "game_won": 2},
        (0, 1.1, 2.05, 4.01),
        None,
        ["rollout_errors"],
    ),
    "verifiers/all-errors": ((60, 0, 60, 0), {"has_error": 60}, (0, 0, 0, 0), (20, 20), ["rollout_errors"]),
    "verl/gsm8k": ((128, 0, 0, 0.015625), {"unknown": 128}, (1, 1, 1, 1), None, []),
}


@pytest.fixture(scope="module")
def report(shared):
    done = command("report", shared / "data", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_file_is_one_run_and_nothing_is_rejected(report):
    assert (len(report["runs"]), report["rejected"]) == (len(ANSWERS), [])


@pytest.mark.parametrize("path", ANSWERS)
def test_report_gives_the_right_answers(report, path):
    headline, reasons, turns, flat, findings = ANSWERS[path]
    [run] = [run for run in report["runs"] if run["run"] == path.partition("/")[2].removesuffix(".json")]
    [step] = run["steps"]
    metrics = step["metrics"]
    assert (step["step"], step["split"]) == (1 if path.startswith("verl") else 0, "train")
    keys = "samples", "reward/missing/count", "error/count", "reward/mean"
    assert [metrics[key] for key in keys] == pytest.approx(headline, abs=1e-6)
    assert {reason: metrics[f"stop_reason/{reason}/count"] for reason in reasons} == reasons
    assert [metrics[f"num_turn/p{p}"] for p in (50, 90, 95, 99)] == pytest.approx(turns)
    assert (metrics.get("group/zero_variance/count"), metrics.get("group/count")) == (flat or (None, None))
    assert [finding["check"] for finding in run["findings"] if not finding["explained_by"]] == findings
