"""Messages state what was seen."""

import random
import re
from statistics import fmean

import pytest

from tests.checks.runs import CRASH, Run, report, step, steps

FAULTS = {
    "reward_missing": {"reward": None},
    "rollout_errors": CRASH,
    "empty_responses": {"response_tokens": 0},
    "truncation": {"stop_reason": "length"},
    "stop_surge": {"stop_reason": "timeout"},
    "reward_drop": {"reward": 0},
    "tool_errors": {"tools": {"bash": {"calls": 3, "errors": 3}}},
}
HEADING = r"Steps? (?P<first>\d+)(?:–(?P<last>\d+))?(?: in source (?P<source>\w))?(?P<nothing> trained on nothing)?: "
SHARE = r"(?P<count>[\d,]+) of (?P<total>[\d,]+) rollouts"
PERCENTS = (
    r"(?: \((?P<share>[\d.]+)%(?:, against (?P<before>[\d.]+)% in steps? (?P<since>\d+)(?:–(?P<until>\d+))?)?\))?"
)


def faulty_run(rng, fault):
    """Each source has a small steady share of the fault, and from some step a larger one."""
    sources, size, samples = "abc"[: rng.randint(1, 3)], rng.choice([24, 96]), []
    general, steady, share = rng.choice([20, 70]), rng.choice([0, 0.02]), rng.choice([0.7, 1])
    onsets = {source: rng.choice([general, general, general + 2, general + 9, 99]) for source in sources}
    onsets["a"] = general
    healthy = {"stop_reason": "stop", "response_tokens": 50, "tools": {"bash": {"calls": 2, "errors": 0}}}
    for number in range(general + 14):
        for one in step(number, size, source=lambda place: sources[place // 4 % len(sources)], **healthy):
            is_hit = rng.random() < (share if number >= onsets[one["source"]] else steady)
            samples.append(one | fault if is_hit else one)
    return samples


def between(samples, first, last, source):
    return [
        one for one in samples if int(first) <= one["step"] <= int(last or first) and source in (None, one["source"])
    ]


def figure(text):
    return float(text.replace(",", ""))


def is_rounded(text, value):
    return abs(figure(text) - value) <= 0.5001 * 10 ** -len(text.partition(".")[2])


def check_shares(message, samples, fault):
    said = re.match(HEADING + SHARE + PERCENTS, message)
    meant = between(samples, said["first"], said["last"], said["source"])
    if left_out := re.search(r"That leaves out sources? (.*?)\.", message):
        meant = [one for one in meant if one["source"] not in left_out[1].split(" and ")]
    count, total = sum(fault.items() <= one.items() for one in meant), len(meant)
    if "Not every source is counted" in message:
        assert figure(said["count"]) <= count
        assert figure(said["total"]) <= total
        count, total = figure(said["count"]), figure(said["total"])
    assert (figure(said["count"]), figure(said["total"])) == (count, total)
    assert is_rounded(said["share"] or "100", 100 * count / total)
    assert not said["nothing"] or count == len(between(samples, said["first"], said["last"], None))
    if said["before"]:
        earlier = between(samples, said["since"], said["until"], said["source"])
        assert is_rounded(said["before"], 100 * fmean(fault.items() <= one.items() for one in earlier))


def check_reward(message, samples, fault):
    said = re.match(HEADING + r"the reward fell (?:to|by about \d+%\. In (?P<quoted>\w), those steps had) ", message)
    mean, count = re.match(r"a mean of ([\d.]+) over ([\d,]+) rollouts", message[said.end() :]).groups()
    rewards = [one["reward"] for one in between(samples, said["first"], said["last"], said["quoted"] or said["source"])]
    assert figure(count) == len(rewards)
    assert is_rounded(mean, fmean(rewards))


def check_tool(message, samples, fault):
    said = re.match(HEADING + r"(?P<errors>[\d,]+) of (?P<calls>[\d,]+) calls to bash failed", message)
    calls = [one["tools"]["bash"] for one in between(samples, said["first"], said["last"], said["source"])]
    for name in "errors", "calls":
        total = sum(one[name] for one in calls)
        assert figure(said[name]) <= total if "That leaves out" in message else figure(said[name]) == total


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("check", FAULTS)
def test_every_figure_of_a_message_can_be_recomputed_from_the_samples(check, seed):
    samples = faulty_run(random.Random(f"{check} {seed}"), FAULTS[check])
    messages = [finding.message for finding in report(samples) if finding.check == check]
    assert messages
    for message in messages:
        {"reward_drop": check_reward, "tool_errors": check_tool}.get(check, check_shares)(
            message, samples, FAULTS[check]
        )


def test_the_share_before_is_the_one_that_was_seen():
    samples = steps(range(10), 200, share=0.04, bad={"reward": None}) + step(10, 200, reward=None)
    assert "200 of 200 rollouts (100%, against 4.0% in steps 0–9)" in report(samples)[0].message


def test_an_open_step_is_quoted_by_the_rollouts_that_have_finished():
    [finding] = Run(steps(range(5)) + step(5, 64, reward=None)).live()
    assert "64 of 64 rollouts so far (100%, against 0% in steps 0–4)" in finding.message


def test_a_step_in_which_only_the_samples_without_a_source_failed_did_train():
    samples = [one for number in range(3) for one in step(number, 64, source="a") + step(number, 64, reward=None)]
    [finding] = report(samples)
    assert finding.message.startswith("Steps 0–2 in the samples without a source: 192 of 192 rollouts")


def test_two_constant_rewards_are_not_called_one():
    samples = steps(
        range(12), source=lambda place: "ab"[place // 4 % 2], reward=lambda place: (1.1, 0.1)[place // 4 % 2]
    )
    messages = [finding.message for finding in report(samples) if finding.check == "no_learning_signal"]
    assert messages
    assert all("in source" in message.partition(":")[0] or "from 0.1 to 1.1" in message for message in messages)


def test_sources_that_reuse_group_ids_have_the_flat_groups_of_the_step():
    samples = [one for number in range(9) for name in "ab" for one in step(number, 64, source=name, reward=ord(name))]
    run = Run(samples)
    groups = run.monitor.view("run").steps[0].summary().total().groups
    assert (groups.count, groups.flat.count) == (32, 32)
    assert [finding.check for finding in run.diagnosis().findings] == ["no_learning_signal"]


def test_turn_collapse_quotes_the_figures_that_fired_it():
    samples = steps(range(10), turns=8) + steps(range(10, 14), turns=lambda place: 2 if place % 8 < 5 else 12)
    [finding] = report(samples)
    assert finding.message.startswith("Steps 10–13: the median number of turns fell to about 2, from about 8.")
