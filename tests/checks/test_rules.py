import pytest

from benchmarks.incidents import trials
from benchmarks.incidents.scenarios import INCIDENTS, LOOK_ALIKES
from rolloutwatch_core.checks import CATALOGUE
from tests.checks.runs import CRASH, Run, pages, report, step, steps, steps_of


@pytest.mark.parametrize("scenario", INCIDENTS, ids=lambda scenario: scenario.name)
def test_a_simulated_incident_is_named_in_time_and_pages_once(scenario):
    trial = trials.incident(scenario, 256, seed=1)
    assert trial.false_alarms == []
    assert trial.delay <= 3 or scenario.check in trials.CLOCK_CHECKS


@pytest.mark.parametrize("scenario", LOOK_ALIKES, ids=lambda scenario: scenario.name)
def test_a_simulated_look_alike_stays_quiet(scenario):
    assert trials.look_alike(scenario, 256, seed=1).false_alarms == []


def test_a_constant_reward_warns_from_the_start_and_is_critical_after_varied_ones():
    [from_start] = report(step(0, reward=1))
    [later] = [one for one in report(steps(range(4)) + step(4, reward=0)) if one.check == "no_learning_signal"]
    assert (from_start.severity, later.severity, steps_of(later)) == ("warning", "critical", (4, 4, 4))
    assert "all-pass" in from_start.message
    assert "all-fail" in later.message


def test_flat_groups_fire_at_256_groups_but_groups_of_one_never():
    [finding] = report(steps(range(9), group_size=8, reward=lambda place: place // 8 % 2))
    assert (finding.check, steps_of(finding)) == ("no_learning_signal", (0, 7, 8))
    assert report(steps(range(9), group_size=1)) == []


def test_groups_that_are_still_filling_are_not_flat():
    first_siblings = [sample for sample in step(1, 4096, group_size=8) if sample["reward"] == 0]
    assert Run(step(0, 4096, group_size=8) + first_siblings).live() == []


def test_a_median_must_stay_moved_for_three_steps():
    before, after = steps(range(6), turns=8), steps(range(9, 12), turns=8)
    assert report(before + steps([6, 7], turns=2) + after) == []
    [finding] = report(before + steps([6, 7, 8], turns=4) + after)
    assert (finding.check, steps_of(finding), finding.active) == ("turn_collapse", (6, 8, 8), False)


def test_degeneration_is_critical_when_the_reward_halves_and_its_end_is_no_incident():
    worse = steps(range(6, 18), response_tokens=5000, reward=lambda place: place % 8 == 0)
    findings = report(steps(range(6), response_tokens=500) + worse + steps(range(18, 24), response_tokens=500))
    assert pages(findings) == [("degeneration", "critical", None)]
    assert not any(one.active for one in findings)


def test_errors_explain_short_rollouts():
    crashed = steps(
        range(6, 10), share=0.7, bad=CRASH | {"turns": 1, "response_tokens": 9}, turns=8, response_tokens=900
    )
    findings = report(steps(range(6), turns=8, response_tokens=900) + crashed)
    assert {one.check for one in findings if one.explained_by} == {"turn_collapse", "degeneration", "reward_drop"}


def test_one_rollout_looping_on_a_failing_tool_is_no_incident():
    calls = {"tool_calls": 2, "tool_errors": lambda place: int(place % 5 == 0)}
    assert report(step(0, share=1 / 256, bad={"tool_calls": 500, "tool_errors": 500}, **calls)) == []


def test_a_timeout_that_was_graded_is_not_a_suspect_success():
    def checks(error):
        return {one.check for one in report(step(0, share=0.2, bad={"error": error, "reward": 1}))}

    assert checks("AgentTimeoutError") == {"rollout_errors"}
    assert checks("SandboxError") == {"rollout_errors", "suspect_success"}


def test_a_lag_past_the_configured_bound_fires_at_once():
    samples = steps([10, 11], start_step=9) + step(12, share=0.01, bad={"start_step": 7}, start_step=11)
    assert report(samples) == []
    assert pages(report(samples, "checks.staleness.max_lag = 4")) == [("staleness", "warning", None)]


def test_a_default_is_not_data():
    assert set(Run([{"step": 0}]).diagnosis().blind) == CATALOGUE.keys() - {
        "reward_missing",
        "rollout_errors",
        "missing_rollouts",
        "shift",
        "rule",
    }
    assert "turn_collapse" not in Run([{"turns": 1}]).diagnosis().blind
    assert report(steps(range(5), turns=8) + steps(range(5, 10))) == []


def lagging(lag_of, numbers, size=256):
    """`lag_of(step, group)` is the lag that a group would have if the run were old enough."""
    return [
        sample
        for number in numbers
        for sample in step(number, size, start_step=lambda place, n=number: max(n - lag_of(n, place // 4), 0))
    ]


def test_a_lag_that_jumps_early_is_found_although_a_few_stragglers_date_from_the_first_step():
    samples = lagging(lambda number, group: 30 if group == 0 or number >= 6 else 1, range(10))
    [finding] = report(samples)
    assert (finding.check, finding.first_step, finding.raised_at_step) == ("staleness", 6, 8)


@pytest.mark.parametrize("size", [8, 256])
@pytest.mark.parametrize(
    "lag_of",
    [
        pytest.param(lambda number, group: 20, id="all from the first step"),
        pytest.param(lambda number, group: min(number - group % 2, 20), id="from the first two"),
        pytest.param(lambda number, group: min(max(number - group % 5, 0), 20), id="from the first five"),
        pytest.param(lambda number, group: 20 * (group % 2), id="half are fresh"),
        pytest.param(lambda number, group: (7 * group + 3 * number) % 30, id="a wide spread"),
    ],
)
def test_a_queue_that_fills_is_not_stale(lag_of, size):
    assert report(lagging(lag_of, range(40), size)) == []
