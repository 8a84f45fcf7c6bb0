"""When a step counts as finished, on a real log and a clock of the test's own."""

import pytest

import rolloutwatch as rw
from rolloutwatch.client.process import current
from rolloutwatch.feedback.finished_steps import FinishedSteps
from rolloutwatch.feedback.sources import sources
from tests.feedback.support import PATIENCE, healthy


class Follower:
    def __init__(self):
        self.steps = FinishedSteps("run", current.settings.attempt)
        self.now, self.reads = 0, []

    def read(self, run, from_step):
        self.reads.append(from_step)
        return sources.get(current.settings).read(run, from_step)

    def after(self, seconds):
        assert rw.flush(PATIENCE)
        self.steps.refresh(self, self.now)
        self.now += seconds
        return [(step["step"], step["split"], step["metrics"]["samples"]) for step in self.steps.take(self.now)]


@pytest.fixture
def follower(log_dir):
    return Follower()


def test_a_step_waits_for_a_later_one_and_for_quiet_and_comes_once(follower):
    rw.emit(*healthy(0))
    assert follower.after(10_000) == []
    rw.emit(*healthy(0, 1), *healthy(1))
    assert follower.after(1) == []
    assert follower.after(5) == [(0, "train", 33)]
    assert follower.after(10_000) == []


def test_a_step_with_rollouts_running_comes_after_later_ones(follower):
    straggler = rw.rollout(step=0, reward=1).start()
    for step in range(3):
        rw.rollout(step=step, reward=0).start().end()
    assert follower.after(100) == [(1, "train", 1)]
    straggler.end()
    assert follower.after(5) == [(0, "train", 2)]


def test_rollouts_that_never_end_hold_a_step_for_ten_minutes(follower):
    rw.rollout(step=0).start().land()
    for step in range(2):
        rw.rollout(step=step, reward=0).start().end()
    assert follower.after(599) == []
    assert follower.after(1) == [(0, "train", 1)]


def test_a_step_that_the_monitor_calls_unfinished_gets_a_minute_to_fill(follower):
    rw.emit(*healthy(0), *healthy(1, 5), *healthy(2, 5))
    assert follower.after(5) == [(0, "train", 32)]
    assert follower.after(55) == [(1, "train", 5)]


def test_the_first_releases_exporter_is_followed_by_its_starts(follower, monkeypatch):
    def released(run, from_step, read=follower.read):
        document = read(run, from_step)
        for step in document["steps"]:
            del step["finished"], step["stray"]
        return document

    monkeypatch.setattr(follower, "read", released)
    rw.rollout(step=0).start().land()
    for step in range(3):
        rw.rollout(step=step, reward=0).start().end()
    assert follower.after(5) == [(1, "train", 1)]


def test_a_stray_step_finishes_no_other(follower):
    rw.emit(*healthy(0), *healthy(1), *healthy(2), *healthy(1_700_000_000, 1))
    assert [step for step, _, _ in follower.after(10_000)] == [0, 1]


@pytest.mark.parametrize(("step", "from_here"), [(25, False), (2, True)])
def test_a_step_comes_again_when_its_signals_arrive(follower, step, from_here):
    for number in range(30):
        rw.emit(*healthy(number, 2))
    follower.after(5)
    assert follower.after(5) == []
    for value in 1, float("nan"):
        rw.signals({"kl": value}, step=step)
        if not from_here:
            current.launch.signalled.clear()
        assert follower.after(5) == [(step, "train", 2)]
        assert follower.after(5) == []


def test_validation_comes_once_training_has_moved_on(follower):
    rw.emit(*healthy(10), *healthy(10, 4, split="val"), *healthy(11))
    assert follower.after(5) == [(10, "train", 32), (10, "val", 4)]


def test_only_recent_steps_are_read_yet_a_late_sample_far_back_is_found(follower):
    for step in range(100):
        rw.emit(*healthy(step, 2))
    assert len(follower.after(5)) == 99
    follower.after(5)
    follower.reads.clear()
    rw.emit(*healthy(100, 2))
    assert follower.after(5) == [(99, "train", 2)]
    assert follower.reads == [92]
    rw.emit(*healthy(40, 1))
    assert follower.after(5) == [(40, "train", 3)]
    assert 0 not in follower.reads


def test_a_finish_from_anywhere_finishes_the_last_step(follower):
    rw.emit(*healthy(0))
    rw.finish()
    assert follower.after(5) == [(0, "train", 32)]


@pytest.mark.parametrize("attempts", [(1, 2), (None, None)])
def test_a_resume_gives_this_launchs_steps_alone(log_dir, attempts):
    rw.init("run", dir=log_dir, attempt=attempts[0])
    for step in range(6):
        rw.emit(*healthy(step))
    rw.finish()
    rw.init("run", dir=log_dir, attempt=attempts[1])
    follower = Follower()
    assert follower.after(100) == []
    rw.emit(*healthy(2, 24))
    assert follower.after(100) == []
    rw.emit(*healthy(3, 32))
    assert follower.after(5) == [(2, "train", 24)]


def test_a_worker_whose_clock_is_behind_is_still_tracked(follower):
    follower.after(1)
    rw.emit(*healthy(0), *healthy(1), time=1000)
    assert follower.after(5) == [(0, "train", 32)]
