import pytest

from tests.checks.runs import CRASH, pages, report, steps, steps_of


def mixed(numbers, broken=(), sources=8):
    samples = steps(numbers, source=lambda place: f"s{place // 4 % sources}")
    return [sample | CRASH if sample["source"] in broken else sample for sample in samples]


def test_a_source_too_small_to_move_the_whole_is_named():
    [finding] = report(mixed(range(3), sources=32) + mixed([3], ["s5"], sources=32))
    assert (finding.source, finding.severity, steps_of(finding)) == ("s5", "critical", (3, 3, 3))


@pytest.mark.parametrize(("failed_steps", "expected"), [(2, []), (4, [("reward_missing", "critical", "s0")])])
def test_two_whole_groups_in_a_row_may_be_chance_and_four_are_not(failed_steps, expected):
    samples = steps(range(70 + failed_steps), 8, source=lambda place: f"s{place // 4}")
    broken = [one | {"reward": None} if one["source"] == "s0" and one["step"] >= 70 else one for one in samples]
    assert pages(report(broken)) == expected


def test_sources_that_break_together_are_each_named_and_page_once():
    findings = report(mixed(range(3)) + mixed(range(3, 6), ["s1", "s2"]))
    assert pages(findings) == [("rollout_errors", "critical", "s1")]
    assert [one.source for one in findings if one.check == "rollout_errors"] == ["s1", "s2"]
    assert "It also shows in source s2." in findings[0].message


def test_when_every_source_is_broken_there_is_one_finding():
    findings = report(mixed(range(3)) + mixed(range(3, 6), [f"s{number}" for number in range(8)]))
    assert pages(findings) == [("rollout_errors", "critical", None)]


def test_sources_that_take_turns_and_all_break_are_one_finding():
    samples = [
        sample | {"source": f"s{sample['step'] % 3}"}
        for sample in steps(range(9), 8) + steps(range(9, 18), 8, share=1, bad=CRASH)
    ]
    [finding] = report(samples)
    assert (finding.source, steps_of(finding)) == (None, (9, 9, 17))


def test_a_later_general_failure_pages_beside_an_old_broken_source():
    findings = report(mixed(range(10), ["s0"]) + mixed([10], [f"s{number}" for number in range(8)]))
    assert [(one.source, one.first_step) for one in findings if one.check == "rollout_errors"] == [
        ("s0", 0),
        (None, 10),
    ]


def test_splits_are_judged_apart():
    [finding] = report(steps(range(4)) + steps([2], 16, split="val", share=1, bad=CRASH))
    assert finding.split == "val"


def test_the_findings_of_redone_steps_stay_in_the_list_as_abandoned():
    first = steps(range(4), attempt=1, time=100) + steps([4, 5], attempt=1, time=100, share=1, bad=CRASH)
    assert pages(report(first)) == [("rollout_errors", "critical", None)]
    [before], after = pages(report(first)), report(first + steps([3, 4], attempt=2, time=5000))
    assert pages(after) == [before]
    assert {(one.abandoned, one.active) for one in after} == {(True, False)}
    assert "resumed from step 3" in after[0].message


def test_a_muted_source_is_left_out_of_the_whole_too():
    config = '[[overrides]]\nsource = "s0"\nchecks.rollout_errors.mute = true\nchecks.no_learning_signal.mute = true'
    assert report(mixed(range(3), ["s0"], sources=2), config) == []
    assert pages(report(mixed(range(3), ["s1"], sources=2), config)) == [("rollout_errors", "critical", "s1")]


def test_without_sources_a_few_prompts_do_not_establish_an_extra():
    def run(steps_with_it):
        early = steps(range(steps_with_it), 32, group_size=8, extras={"math": 1})
        return report(early + steps(range(steps_with_it, 12), 32, group_size=8, extras={"code": 1}))

    assert pages(run(2)) == []
    assert pages(run(6)) == [("extras_missing", "warning", None)]
