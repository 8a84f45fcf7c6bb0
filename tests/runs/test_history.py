"""The order of a run's steps, its strays, and when steps are finished."""

import random

import pytest

from rolloutwatch_core.query.document import run_document
from rolloutwatch_core.query.feed_status import FeedStatus
from rolloutwatch_core.runs.progress import unfinished_steps
from tests.core.folding import NOW, Lane

EARLIER = NOW - 10_000


def samples(steps, size=16, at=None, **fields):
    """With `at`, the steps are a second apart from then on."""
    return [
        {"step": step, "reward": n % 2, **fields, **({} if at is None else {"time": at + place})}
        for place, step in enumerate(steps)
        for n in range(size)
    ]


def history(*parts):
    view = Lane().send([row for part in parts for row in part]).monitor.view("run")
    return [(step.attempt, step.step) for step in view.history["train"]]


def of(attempt, steps):
    return [(attempt, step) for step in steps]


@pytest.mark.parametrize("seed", range(10))
def test_attempts_keep_their_order_despite_a_few_wrong_times(seed):
    rng = random.Random(seed)
    length = rng.randint(1, 6)
    earlier, later = (
        samples(range(8), at=EARLIER, attempt="z"),
        samples(range(4, 4 + length), at=EARLIER + 9, attempt="a"),
    )
    for row in rng.sample(later, 2):
        row["time"] = rng.choice([EARLIER - 3600, 1])
    rng.choice(earlier)["time"] = NOW + 86_400
    assert history(later, earlier) == of("z", range(8)) + of("a", range(4, 4 + length))


def test_without_times_the_higher_number_is_the_later_attempt():
    assert history(samples([1], attempt=10), samples([0, 1], attempt=9)) == [("9", 0), ("9", 1), ("10", 1)]


@pytest.mark.parametrize("at", [None, EARLIER])
@pytest.mark.parametrize("attempt", [None, "1"])
@pytest.mark.parametrize(("steps", "size"), [([500], 1), ([1_790_000_000], 50), (range(10**9, 10**9 + 50), 1)])
def test_samples_with_a_wild_step_are_strays(steps, size, attempt, at):
    strays = samples(steps, size, at=at and at + 100, attempt=attempt)
    assert history(samples(range(5), at=at, attempt=attempt), strays) == of(attempt or "", range(5))


def test_a_sample_without_an_attempt_is_no_resume_and_replaces_no_step():
    lane = Lane().send(samples(range(3), attempt="job")).send([{"reward": 1}], NOW + 5)
    assert [step.attempt for step in lane.monitor.view("run").history["train"]] == ["job"] * 3
    assert lane.samples_by_step() == {0: 16, 1: 16, 2: 16}


def test_an_attempt_that_another_outlives_is_no_resume():
    main = samples(range(9), at=EARLIER, attempt="main")
    assert history(main, samples([0], 1, at=EARLIER + 4, attempt="typo")) == of("main", range(9))
    assert history(main, samples([0], at=EARLIER + 4, attempt="test")) == [("test", 0), *of("main", range(9))]


@pytest.mark.parametrize(
    "steps",
    [
        [0, 500],
        [0, 100, 200, 300],
        [0, 1, 2, 400],
        [0, 1, 2, 10**7, 2 * 10**7, 3 * 10**7],
        [10**9, 10**9 + 70, 10**9 + 300],
    ],
)
def test_whole_steps_that_are_far_apart_are_no_strays(steps):
    assert history(samples(steps, at=EARLIER)) == history(samples(steps)) == of("", steps)


def unfinished(lane, now):
    return [step.step for step in unfinished_steps(lane.monitor.view("run"), now)]


def test_a_step_is_finished_by_its_starts_by_the_next_step_or_by_silence():
    lane = Lane().send(samples([0, 1]))
    assert (unfinished(lane, NOW), unfinished(lane, NOW + 600)) == ([1], [])
    lane.send([{"event": "start", "step": 2, "count": 16}, *samples([2], 8)])
    assert unfinished(lane, NOW) == unfinished(lane, NOW + 9999) == [2]
    report = lane.monitor.judge(lane.monitor.view("run"), NOW)
    steps = run_document(report, lane.monitor.config.stop_reasons, progress=True, now=NOW)["steps"]
    assert [step["finished"] for step in steps] == [True, True, False]
    assert unfinished(lane.send(samples([2], 8)), NOW) == []
    assert unfinished(lane.send([*samples([3], 2), {"event": "finish"}]), NOW) == []


def test_a_stuck_partition_stops_the_clock_of_its_own_runs_alone():
    stuck = Lane().send(samples([0]), run="behind")
    Lane(stuck.monitor, "1").send(samples([0]), run="silent").send([], NOW + 700)
    stuck.monitor.status = FeedStatus(ready=True, end_offsets={"0": 9, "1": 1})
    found = {
        view.name: [one.check for one in diagnosis.findings] for view, diagnosis in stuck.monitor.reports(NOW + 700)
    }
    assert found == {"behind": [], "silent": ["stalled"]}


def test_signals_begin_no_step_and_join_the_attempt_that_has_their_step():
    signals = [{"event": "signals", "step": step, "values": {"kl": step}} for step in (1, 2)]
    lane = Lane().send([*samples([0, 1], attempt="job"), *signals])
    assert [step.step for step in lane.monitor.view("run").history["train"]] == [0, 1]
    assert [step["metrics"].get("signal/kl") for step in lane.run()["steps"]] == [None, 1]
