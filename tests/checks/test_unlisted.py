"""Slow faults, and faults for which no check was written. These runs are simulated."""

import random

import pytest

from benchmarks.incidents.paging import pages_of
from tests.checks.runs import CRASH, Run, pages, report, steps, steps_of
from tests.checks.test_learning import notices, run_of, signals, switch


def paged(samples):
    found, findings = pages_of(Run(samples).monitor.view("run"))
    return [(page.step, page.finding.check, page.finding.severity) for page in found], findings


def judged(count, grade, size=128, seed=0, **fields):
    """Prompts differ in how good their answers are. `grade` turns a step, that quality and a die into a reward."""
    rng, quality, samples = random.Random(seed), {}, steps(range(count), size, group_size=8, **fields)
    for one in samples:
        prompt = quality.setdefault((one["step"], one["group"]), rng.uniform(0.25, 0.85))
        one["reward"] = grade(one["step"], min(max(rng.gauss(prompt, 0.08), 0), 1), rng)
    return samples


def test_a_slide_is_dated_before_a_tenth_is_lost_and_names_the_last_good_checkpoint():
    [finding] = report(run_of(lambda number: 0.7 - 0.002 * max(number - 60, 0), 145, size=256))
    assert (finding.check, finding.severity) == ("reward_drop", "warning")
    assert 45 <= finding.first_step <= 95
    assert f"last one saved before step {finding.first_step}." in finding.message


@pytest.mark.parametrize(("after", "expected"), [(0.56, [("reward_drop", "warning", None)]), (0.66, [])])
def test_a_sure_loss_of_a_fifth_pages_and_a_smaller_one_does_not(after, expected):
    assert pages(report(run_of(switch(30, 0.7, after), 60, size=256))) == expected


@pytest.mark.parametrize(
    "grade", [lambda quality, rng: rng.random(), lambda quality, rng: 0.55], ids=["noise", "constant"]
)
def test_a_grader_that_ignores_the_rollout_pages_although_the_mean_stays(grade):
    found, _ = paged(judged(40, lambda number, quality, rng: quality if number < 30 else grade(quality, rng)))
    [(step, check, _)] = found
    assert (check, 30 <= step <= 34) == ("no_learning_signal", True)


def test_a_general_fall_is_general_whatever_each_source_pays():
    scales = {"a": (0, 1), "b": (-5, 5), "c": (0, 10), "d": (-1, 1)}
    samples = []
    for source, (low, high) in scales.items():
        own = run_of(switch(30, 0.7, 0.3), 36, source=source)
        samples += [one | {"reward": low + (high - low) * one["reward"]} for one in own]
    assert pages(report(samples)) == [("reward_drop", "critical", None)]


def test_a_second_fault_in_another_source_pages_too():
    first = run_of(switch(20, 0.6, 0), 60, source="a")
    second = judged(60, lambda number, quality, rng: quality if number < 40 else 0.5, 64, source="b")
    assert [(check, step // 20) for step, check, _ in paged(first + second)[0]] == [
        ("reward_drop", 1),
        ("no_learning_signal", 2),
    ]


def test_a_second_fault_in_one_source_of_a_general_one_pages_too():
    samples = run_of(lambda number: 0.8 if number < 20 else 0.55 if number < 50 else 0, 56, size=256, source="a")
    samples += run_of(switch(20, 0.8, 0.55), 56, size=256, source="b")
    found, findings = paged(samples)
    assert [severity for _, _, severity in found] == ["warning", "critical"]
    assert ("a", 50) in [(one.source, one.first_step) for one in findings if one.check == "reward_drop"]


def test_a_spike_after_the_harm_leads_nothing():
    spike = signals(30, kl=lambda number: 0.5 if number == 23 else 0.01)
    assert [one.check for one in report(run_of(switch(20, 0.7, 0.1), 30) + spike) if one.alerts] == ["reward_drop"]


def test_one_collapse_does_not_page_twice_within_five_steps_and_says_when_it_became_critical():
    samples = run_of(switch(22, 0.7, 0.1), 32, size=256, stop_reason="stop")
    samples = [one | {"stop_reason": "length"} if one["step"] >= 20 and one["group"] % 2 else one for one in samples]
    found, [lead, *_] = paged(samples)
    assert found == [(20, "truncation", "warning"), (26, "truncation", "critical")]
    assert (lead.raised_at_step, lead.critical_at_step) == (20, 26)


def test_a_tools_outage_has_its_own_steps_and_counts_and_ends_with_them():
    def tools(number, solved, rng):
        return {"tools": {"bash": {"calls": 2, "errors": 2 if 15 <= number <= 22 else int(rng.random() < 0.04)}}}

    [finding] = report(run_of(lambda _: 0.5, 40, size=24, more=tools))
    assert (steps_of(finding), finding.active, finding.count, finding.total) == ((15, 15, 22), False, 384, 384)


@pytest.mark.parametrize(
    ("name", "course", "latest"),
    [
        ("logprob_gap", lambda number: 0.004 * 1.04 ** max(number - 20, 0), 70),
        ("entropy", lambda number: 0.5 * 1.03 ** max(number - 20, 0), 85),
    ],
)
def test_a_signal_that_creeps_up_pages_once(name, course, latest):
    [(step, check, _)], _ = paged(steps(range(150), 16) + signals(150, **{name: course}))
    assert (check, step <= latest) == ("trainer_signal", True)


@pytest.mark.parametrize(
    ("course", "check"),
    [({"logprob_gap": lambda _: 0.5}, "trainer_signal"), ({"grad_norm": switch(10, 1, 50)}, "shift")],
)
def test_a_gap_that_was_always_large_and_a_gradient_that_stays_exploded_page(course, check):
    assert pages(report(steps(range(20), 16) + signals(20, **course))) == [(check, "warning", None)]


def test_a_spike_does_not_turn_a_larger_gradient_into_a_page():
    norms = signals(60, grad_norm=lambda number: 100 if number == 50 else 3 if number >= 20 else 1)
    assert [(one.check, one.severity) for one in report(steps(range(60), 16) + norms)] == [("shift", "info")]


@pytest.mark.parametrize("seed", range(6))
def test_a_jump_to_the_turn_cap_pages_although_the_reward_happens_to_be_a_little_higher(seed):
    rng = random.Random(seed)

    def span(numbers, capped):
        def reason(_):
            return "max_turns" if rng.random() < capped else "done"

        return steps(numbers, stop_reason=reason, turns=5, reward=lambda _: int(rng.random() < 0.5))

    assert pages(report(span(range(15), 0.1) + span(range(15, 20), 0.65))) == [("turn_limit", "warning", None)]


def test_weights_that_were_never_synced_page():
    assert pages(report(steps(range(30), 16, start_step=0))) == [("staleness", "warning", None)]


def test_responses_that_slowly_shrink_to_a_sixth_page():
    def shrinking(number, solved, rng):
        return {"response_tokens": int(3000 * 0.98 ** max(number - 20, 0) * rng.uniform(0.7, 1.3))}

    assert pages(report(run_of(lambda _: 0.5, 110, more=shrinking))) == [("degeneration", "warning", None)]


def test_extras_and_signals_that_leave_their_range_are_named():
    def extras(number, solved, rng):
        late = number >= 25
        return {
            "extras": {"format_ok": rng.random() < (0.7 if late else 0.98), "rm_tests": late and rng.random() < 0.7}
        }

    findings = report(run_of(lambda _: 0.5, 40, more=extras) + signals(40, clip=switch(10, 0.01, 0.2)))
    assert {(one.check, one.subject, one.first_step) for one in findings} == {
        ("shift", "extra/format_ok/mean", 25),
        ("shift", "extra/rm_tests/mean", 25),
        ("shift", "signal/clip", 10),
    }
    assert not any(one.explained_by for one in findings)
    assert [one.subject for one in findings if one.alerts] == ["extra/format_ok/mean"]


def test_a_tool_that_the_policy_stops_calling_is_a_notice_although_the_reward_rises():
    def tools(number, solved, rng):
        return {"tools": {"search": {"calls": 1, "errors": 0}} if rng.random() < 0.9 - number / 30 else {}}

    assert ("shift", "tool/calls") in notices(report(run_of(lambda n: 0.2 + n / 120, 50, more=tools)))


def test_a_long_plateau_is_a_notice_and_a_learning_rate_of_zero_a_warning():
    assert notices(report(steps(range(170), 32))) == [("not_learning", None)]
    stopped = steps(range(30), 32) + signals(30, learning_rate=switch(15, 1e-6, 0))
    assert pages(report(stopped)) == [("not_learning", "warning", None)]


@pytest.mark.parametrize("value", [0, 0.7])
def test_step_means_that_are_pinned_page(value):
    rng = random.Random(0)
    means = [{"step": n, "reward": value - max(0.1 - n / 300, 0) * rng.random()} for n in range(120)]
    assert pages(report(means)) == [("not_learning", "warning", None)]


@pytest.mark.parametrize("seed", range(4))
def test_step_means_with_no_rollouts_are_quiet_while_they_learn_and_page_when_they_collapse(seed):
    rng = random.Random(seed)
    means = [{"step": n, "reward": 0.2 + n / 600 + rng.gauss(0, 0.05) * rng.choice([1, 1, 2])} for n in range(300)]
    assert pages(report(means)) == []
    [finding] = report([one | {"reward": one["reward"] / 4} if one["step"] >= 280 else one for one in means])
    assert (finding.check, finding.first_step, finding.raised_at_step <= 285) == ("reward_drop", 280, True)


@pytest.mark.parametrize("over", [1, 30], ids=["at once", "slowly"])
def test_a_penalty_that_vanishes_is_no_success(over):
    rng, samples = random.Random(0), steps(range(90), 32)
    samples = [one | {"reward": -0.1 * (rng.random() < min(0.6, (40 - one["step"]) / over))} for one in samples]
    findings = report(samples)
    assert "saturated" not in [one.check for one in findings]
    assert not [one for one in findings if "succeeds" in one.message or "all-pass" in one.message]


@pytest.mark.parametrize(("validated", "expected"), [(0, False), (0.9, True)])
def test_tasks_are_not_called_learned_while_validation_is_at_zero(validated, expected):
    validation = [one for one in run_of(lambda _: validated, 80, split="val") if one["step"] % 10 == 0]
    findings = report(run_of(lambda number: 0.2 + number / 60, 80) + validation)
    assert ("saturated" in [one.check for one in findings]) == expected


def test_recovery_from_an_outage_is_no_shortcut():
    working = run_of(lambda _: 0.7, 50, tools={"bash": {"calls": 1, "errors": 0}})
    samples = [one | CRASH | {"tools": {}} if one["step"] < 20 else one for one in working]
    assert [one.check for one in report(samples) if not one.explained_by] == ["rollout_errors"]


@pytest.mark.parametrize("fields", [{}, {"reward": None, "reward_status": "deferred"}], ids=["scored", "deferred"])
def test_steps_in_which_everything_is_dropped_from_the_start_page(fields):
    [(check, severity, _)] = pages(report(steps(range(8), 16, dropped=True, **fields)))
    assert (check, severity) == ("update_skipped", "critical")


def test_a_fall_that_longer_responses_account_for_is_a_notice():
    def harder(number, solved, rng):
        return {"response_tokens": int(rng.uniform(800, 1200) * (1.3 if number >= 30 else 1))}

    [finding] = report(run_of(switch(30, 0.6, 0.35), 50, size=128, more=harder))
    assert (finding.check, finding.severity) == ("reward_drop", "info")
