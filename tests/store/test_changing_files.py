"""What `serve` shows equals what the files hold, whatever is done to them."""

import gzip
import random
import shutil
import time

import pytest

from rolloutwatch.embedded import audit
from tests.checks.runs import step, steps
from tests.store.serving import ids_in
from tests.support import read_paths

DAY = 86_400
FAILING = [*steps(range(6), 64), *steps(range(6, 9), 64, reward=None)]


def let_pass(monkeypatch, seconds):
    then = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: then)


def test_a_dump_is_read_again_when_the_reward_key_changes(serving, monkeypatch):
    for number in range(4):
        rewards = {"rewards": {"tests": 0.25, "style": 0.75}}
        trial = {"task_name": "t", "trial_name": f"t{number}", "agent_info": {"name": "a"}, "verifier_result": rewards}
        serving.write(f"t{number}/result.json", [trial], age=60)
    for key, reward in ("tests", 0.25), ("style", 0.75):
        monkeypatch.setenv("ROLLOUTWATCH_REWARD_KEY", key)
        assert (serving.start().rewards(), serving.counts()) == ([reward], {"run": 4})


def test_a_dump_is_read_again_with_other_fields_and_by_another_release(serving, monkeypatch):
    serving.write("a.jsonl", step(0, 8, judge=0.25), age=60).start()
    assert serving.start(fields={"reward": "judge"}).rewards() == [0.25]
    read_at = serving.start().report().view.state.last_arrival
    assert serving.start().report().view.state.last_arrival == read_at
    monkeypatch.setattr("rolloutwatch.readers.selection.__version__", "99")
    assert serving.start().report().view.state.last_arrival > read_at


@pytest.mark.parametrize("when", ["up", "down", "waiting for its turn"])
def test_a_step_that_is_graded_again_in_the_middle_of_a_growing_file_is_noticed(serving, monkeypatch, when):
    if when == "waiting for its turn":
        monkeypatch.setattr(audit, "_BLOCK_BYTES", 2**18)
        monkeypatch.setattr(audit, "_BYTES_PER_SECOND", 2**13)
    serving.write("a.jsonl", steps(range(29), 8, reward=0, note="x" * 3000)).start()
    serving.write("a.jsonl", step(29, 8, reward=0, note="")).poll()
    path = serving.folder / "a.jsonl"
    lines = path.read_text().splitlines(True)
    path.write_text(
        "".join(one.replace('"reward": 0', '"reward": 1') if '"step": 15,' in one else one for one in lines)
    )
    serving.write("a.jsonl", step(30, 8, reward=0, note=""))
    serving.start() if when == "down" else serving.poll()
    if when == "waiting for its turn":
        assert serving.rewards() == [0] * 31
        let_pass(monkeypatch, 200)
    assert serving.poll().rewards() == [0] * 15 + [1] + [0] * 15


@pytest.mark.parametrize("rotated", ["log.jsonl.1", "log.jsonl.2.gz", "log.jsonl-20260102", "log.jsonl.2026-01-02"])
@pytest.mark.parametrize("given", ["", "log.jsonl"], ids=["its folder", "the file"])
def test_a_rotated_log_keeps_its_history(serving, rotated, given):
    path = serving.folder / "log.jsonl"
    serving.write("log.jsonl", steps(range(3), 8, note="home-made")).start(path=serving.folder / given)
    path.with_name(rotated).write_bytes((gzip.compress if rotated.endswith("gz") else bytes)(path.read_bytes()))
    assert serving.poll().counts() == {"run": 24}
    path.unlink()
    assert serving.poll().counts() == {"run": 24}
    assert serving.write("log.jsonl", step(3, 8, note="home-made")).poll().counts() == {"run": 32}


@pytest.mark.parametrize("seed", range(8))
def test_dumps_that_are_copied_moved_and_grown_count_each_rollout_once(serving, seed):
    rng, originals, backups = random.Random(seed), {}, []
    serving.start(rows=True)
    for turn in range(14):
        action, name = rng.random(), f"{rng.choice(['a', 'b', 'b/c'])}/{turn}.jsonl"
        old = rng.choice(sorted(originals)) if originals else None
        (serving.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if old is None or action < 0.4:
            name = old if old and action < 0.25 else name
            originals[name] = originals.get(name, []) + (samples := step(turn, 4, run="run"))
            serving.write(name, samples)
        elif action < 0.7:
            backups.append(shutil.copy(serving.folder / old, serving.folder / name))
        elif action < 0.9:
            (serving.folder / old).rename(serving.folder / name)
            originals[name] = originals.pop(old)
        elif backups:
            backups.pop(rng.randrange(len(backups))).unlink()
        serving.start(rows=True) if rng.random() < 0.2 else serving.poll()
        expected = sorted(sample["id"] for samples in originals.values() for sample in samples)
        assert serving.counts() == {"run": len(expected)}
    assert ids_in(serving.store) == expected
    assert read_paths(serving.folder).view("run").state.samples == len(expected)


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        (("a.jsonl", "b.jsonl"), [{"step": 0, "reward": 0}] * 8),
        (("rank_0/a.jsonl", "rank_1/a.jsonl"), step(0, 8)),
        (("step_1/a.jsonl", "step_2/a.jsonl"), [{"id": number, "reward": 1} for number in range(8)]),
    ],
    ids=["by chance", "shards", "steps"],
)
def test_equal_files_that_are_not_copies_both_count(serving, names, samples):
    for name in names:
        serving.write(name, samples)
    assert serving.start().counts() == {"run": 16}


def test_files_that_only_begin_alike_both_count(serving):
    serving.write("a.jsonl", step(0, 8)).write("b.jsonl", step(0, 1)).start()
    assert serving.write("b.jsonl", step(1, 7)).poll().counts() == {"run": 16}


def test_numbered_records_count_once_in_whichever_files_they_are(serving):
    samples = [sample | {"producer": "go", "sequence": at} for at, sample in enumerate(steps(range(3), 8))]
    serving.write("a.jsonl", [*samples[:16], *samples[4:8], *step(9, 2)]).write("resent.jsonl", samples[10:20])
    assert serving.start(rows=True).counts() == {"run": 22}
    serving.write("resent.jsonl", samples[18:])
    assert (serving.start(rows=True).counts(), len(ids_in(serving.store))) == ({"run": 26}, 26)


def test_a_folder_that_is_away_is_a_problem_of_the_feed_and_its_runs_stay_as_they_were(serving):
    serving.write("a.rwlog", FAILING[:64]).write("a.jsonl", FAILING[64:]).start()
    before = serving.report()
    serving.folder.rename(away := serving.folder.with_name("away"))
    assert "cannot be read" in serving.poll().store.status.problem
    assert serving.report(3600).diagnosis == before.diagnosis
    assert serving.alerts() == [("reward_missing", "critical")]
    away.rename(serving.folder)
    assert (serving.poll().store.status.problem, serving.store.rejections()) == (None, [])
    assert (serving.report().view.state, serving.report().diagnosis) == (before.view.state, before.diagnosis)
    assert ("stalled", "warning") in serving.alerts(3600)


def copy_in(serving, suffix, age, has_times, keeps_mtimes, files):
    then = time.time() - age
    samples = [sample | ({"time": then + 60 * (sample["step"] - 9)} if has_times else {}) for sample in FAILING]
    for number, first in enumerate(range(0, len(samples), size := len(samples) // files)):
        serving.write(f"{number}{suffix}", samples[first : first + size], age * keeps_mtimes).poll()


@pytest.mark.parametrize("age", [7200, 30 * DAY])
@pytest.mark.parametrize(
    ("suffix", "has_times", "keeps_mtimes", "files"),
    [
        (".jsonl", True, False, 9),
        (".jsonl", False, True, 9),
        (".jsonl", False, False, 1),
        (".rwlog", True, False, 3),
        (".rwlog", True, True, 3),
    ],
)
def test_an_old_run_that_is_copied_in_is_over_at_once_and_keeps_its_findings(
    serving, age, suffix, has_times, keeps_mtimes, files
):
    copy_in(serving.start(), suffix, age, has_times, keeps_mtimes, files)
    for _ in range(2):
        for view, diagnosis in serving.report(), serving.report(3600):
            assert (view.state.finished, [one.check for one in diagnosis.findings]) == (True, ["reward_missing"])
            assert not (has_times or keeps_mtimes) or view.steps[-1].touched < time.time() - age + 1
        serving.start()


@pytest.mark.parametrize("names", [("a.rwlog", "a.rwlog"), ("a.jsonl", "a.jsonl"), ("0.jsonl", "1.jsonl")])
def test_a_new_run_with_a_slow_clock_is_live_once_that_clock_keeps_pace(serving, monkeypatch, names):
    serving.start().write(names[0], step(0, 16, time=time.time() - 7200)).poll()
    let_pass(monkeypatch, 30)
    serving.write(names[1], step(1, 16, time=time.time() - 7200)).poll()
    assert not serving.report().view.state.finished


def test_a_run_that_appears_with_many_steps_is_live_once_it_grows(serving):
    serving.start().write("a.jsonl", FAILING[:-64]).poll().write("a.jsonl", FAILING[-64:]).poll()
    assert (serving.report().view.state.finished, serving.alerts()) == (False, [("reward_missing", "critical")])
