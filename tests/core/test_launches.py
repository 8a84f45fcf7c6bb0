"""Without attempts, a resume or a second launch is recognised, and late samples and other workers' logs are not."""

import random
from itertools import chain

import pytest
from msgspec.structs import replace

from rolloutwatch_core.aggregate.columns import Columns
from rolloutwatch_core.formats.batch import encode_batch
from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.schema.events import parse_entry
from tests.client.programs import run_trainer
from tests.core.folding import NOW, Lane
from tests.support import command, only_run, runs_of, write_jsonl

BEGAN = NOW - 100_000


def rows(steps, at=None, size=16, **fields):
    """With `at`, the steps are a minute apart from then on."""
    return [
        {"step": step, "group": n // 4, "reward": n % 2, **fields}
        | ({} if at is None else {"time": BEGAN + at + 60 * place + n / size})
        for place, step in enumerate(steps)
        for n in range(size)
    ]


def log(entries, name, born):
    """What a client sends, a batch for each four entries, with the time of each."""
    batcher, records = Batcher(name), []
    for start in range(0, len(entries), 4):
        for entry in entries[start : start + 4]:
            batcher.add(parse_entry(entry), "run")
        [batch] = batcher.take_all()
        batch.added = replace(batch.added, born=BEGAN + born)
        records.append((entry["time"], encode_batch(batch)))
    return records


def launch(name, steps, at, workers=2, size=16, **fields):
    return [log(rows(steps, at + n / 10, size // workers, **fields), f"{name}{n}", at - 5) for n in range(workers)]


def live(logs):
    """Each batch is a fold of its own, and the stream worker restarts now and then."""
    lane = Lane()
    for number, (time, record) in enumerate(sorted(chain(*logs))):
        lane.send_records([record], time + 0.1)
        if number % 3 == 0:
            lane.restart()
    assert runs_of(lane.fresh_monitor()) == runs_of(lane.monitor)
    return lane


def in_turn(logs):
    lane = Lane()
    for records in logs:
        lane.send_records([record for _, record in records])
    return lane


def json_in_folds(entries, at_once):
    lane = Lane()
    for start in range(0, len(entries), at_once):
        lane.send_json(entries[start : start + at_once], NOW + start / 1000).restart()
    return lane


def launches(lane):
    """Each launch's steps with their sizes, in the order in which they happened."""
    found = {}
    for step in lane.monitor.view("run").history["train"]:
        found.setdefault(step.attempt, {})[step.step] = step.samples
    return list(found.values())


def sized(*ranges, size=16):
    return [dict.fromkeys(steps, size) for steps in ranges]


@pytest.mark.parametrize("way", [live, in_turn, lambda logs: in_turn(logs[::-1])], ids=["live", "logs", "newest first"])
@pytest.mark.parametrize("again", [range(6, 14), range(8, 12), range(4)], ids=["far", "near", "from the start"])
def test_new_processes_that_redo_steps_are_a_resume(way, again):
    lane = way(launch("a", range(10), 0) + launch("b", again, 560))
    assert launches(lane) == sized(range(10), again)
    assert not lane.monitor.view("run").concurrent
    assert {step["metrics"]["group/count"] for step in lane.run()["steps"]} == {2}


def test_the_step_that_a_crash_cut_short_is_replaced_as_soon_as_it_is_whole():
    crashed = log(rows(range(5), 0) + rows([5], 300, 4), "a", -5)
    lane = live([crashed, log(rows([5], 400, reward=None), "b", 390)])
    assert lane.run()["steps"][5]["metrics"]["reward/missing/ratio"] == 1


def test_each_of_several_resumes_is_a_launch():
    parts = range(10), range(5, 12), range(9, 15)
    logs = [one for n, steps in enumerate(parts) for one in launch(f"p{n}", steps, 1000 * n)]
    assert launches(live(logs)) == launches(in_turn(logs)) == sized(*parts)


def test_starts_signals_validation_and_rows_go_with_their_launch():
    def whole(steps, at, kl):
        entries = rows(steps[:1], at - 2, 4, split="val")
        for place, step in enumerate(steps):
            time = BEGAN + at + 60 * place
            entries += [{"event": "start", "step": step, "count": 16, "time": time}, *rows([step], at + 60 * place)]
            entries += [{"event": "signals", "step": step, "values": {"kl": kl}, "time": time + 2}]
        return entries

    first, second = whole(range(4, 10), 0, 1), whole(range(4, 8), 900, 2)
    for lane in live([log(first, "a", -5), log(second, "b", 890)]), json_in_folds(first + second, 7):
        view = lane.monitor.view("run")
        assert {(step.split, step.samples, step.started) for step in view.steps} == {("train", 16, 16), ("val", 4, 0)}
        assert [step.summary().signal_values()["kl"] for step in view.history["train"]] == [1] * 6 + [2] * 4
    partition = Lane(options={"keeps_rows": True}).send(first + second).partition
    attempts = Columns.of(partition.take_rows()).labels["attempt"]
    assert (attempts.names, attempts.is_set().sum()) == (["", "launch-2"], 68)


@pytest.mark.parametrize("at_once", [37, 10_000])
@pytest.mark.parametrize("times", [(None, None), (0, 6000)], ids=["no times", "times"])
def test_json_records_that_redo_steps_are_a_resume(times, at_once):
    lane = json_in_folds(rows(range(100), times[0]) + rows(range(20, 30), times[1]), at_once)
    assert launches(lane) == sized(range(100), range(20, 30))


def test_a_resume_in_a_file_raises_no_false_alarm_and_hides_no_failure(tmp_path):
    healthy = rows(range(40), 0, 64) + rows(range(20, 50), 3000, 64)
    assert only_run(write_jsonl(tmp_path / "a" / "x.jsonl", healthy))["findings"] == []
    broken = rows(range(40), 0, 64) + rows(range(20, 23), 3000, 64, reward=None)
    [finding] = only_run(write_jsonl(tmp_path / "b" / "x.jsonl", broken))["findings"]
    assert (finding["check"], finding["count"], finding["total"]) == ("reward_missing", 192, 192)


def test_a_trainer_that_is_run_again_replaces_its_steps(tmp_path):
    for steps, reward in (range(6), 0), (range(3, 8), 1):
        run_trainer(tmp_path, f"[rw.emit(step=step, reward={reward}) for step in {steps} for _ in range(16)]")
    metrics = [step["metrics"] for step in only_run(tmp_path / "log")["steps"]]
    assert [(one["samples"], one["reward/mean"]) for one in metrics] == [(16, 0)] * 3 + [(16, 1)] * 5


@pytest.mark.parametrize("way", [live, in_turn])
@pytest.mark.parametrize("second", [range(6), range(500, 506)], ids=["behind", "ahead"])
def test_two_launches_at_once_are_told_apart(way, second):
    lane = way(launch("a", range(14), 0) + launch("b", second, 330))
    assert sorted(launches(lane), key=len) == sized(second, range(14))
    assert lane.monitor.view("run").concurrent == ["", "launch-2"]


@pytest.mark.parametrize("field", ["attempt", "worker"])
def test_a_report_says_that_two_launches_ran_at_once(tmp_path, field):
    both = rows(range(30), 0, **{field: "a"}) + rows(range(10), 930, **{field: "b"})
    path = write_jsonl(tmp_path / "x.jsonl", sorted(both, key=lambda row: row["time"]))
    assert {step["metrics"]["samples"] for step in only_run(path)["steps"]} == {16}
    assert "ran at the same time" in command("report", path).stdout


@pytest.mark.parametrize("seed", [*range(8), 10, 22, 31])
def test_an_async_run_whose_workers_come_and_go_is_one_launch(seed):
    rng = random.Random(seed)
    lag, life, by_worker = rng.choice([1, 3, 6, 15]), rng.choice([100, 400, 10**6]), {}
    entries = rows(range(24), 0, 32)
    for entry in entries:
        entry["time"] += 60 * rng.expovariate(1 / lag)
        number = rng.randrange(4)
        generation = int((entry["time"] - BEGAN + 31 * number) // life)
        by_worker.setdefault((f"{number}-{generation}", generation * life - 31 * number - 1), []).append(entry)
    logs = [log(sorted(own, key=lambda row: row["time"]), *worker) for worker, own in by_worker.items()]
    entries.sort(key=lambda row: row["time"])
    untimed = [{**entry, "time": None} for entry in entries]
    for lane in (
        live(logs),
        in_turn(rng.sample(logs, len(logs))),
        json_in_folds(entries, 50),
        json_in_folds(untimed, 50),
    ):
        assert launches(lane) == sized(range(24), size=32)


NO_RESUMES = {
    "logs in turn, with times": rows(range(12), 0, 8, worker="a") + rows(range(12), 0.5, 8, worker="b"),
    "logs in turn, with no times": rows(range(12), size=8) * 2,
    "sources in turn": rows(range(4)) + rows(range(4, 12), size=8) + rows(range(4, 12), size=8, source="b"),
    "two late halves": rows(range(4)) + rows([4, 5], size=8) + rows(range(6, 12)) + rows([4, 5], size=8),
    "steps sorted as text": rows(sorted(range(12), key=str)),
    "steps in reverse": rows(range(11, -1, -1)),
    "shuffled": random.Random(0).sample(rows(range(12)), 192),
}


@pytest.mark.parametrize("at_once", [9, 1000])
@pytest.mark.parametrize("entries", NO_RESUMES.values(), ids=NO_RESUMES)
def test_rows_in_another_order_are_no_resume(entries, at_once):
    assert launches(json_in_folds(entries, at_once)) == sized(range(12))


@pytest.mark.parametrize("apart", [0.2, 3])
def test_quick_shards_that_begin_one_after_another_are_one_launch(apart):
    shard = [{"step": step, "reward": 1, "time": BEGAN + step / 20} for step in range(12) for _ in range(8)]
    logs = [
        log([row | {"time": row["time"] + n * apart} for row in shard], f"s{n}", n * apart - 0.01) for n in range(3)
    ]
    assert launches(live(logs)) == launches(in_turn(logs[::-1])) == sized(range(12), size=24)


def test_a_new_process_for_each_part_of_each_step_is_no_resume():
    logs = [
        log(rows([step], 60 * step + 10 * n, 8), f"{step}-{n}", 60 * step + 10 * n - 1)
        for step in range(8)
        for n in range(2)
    ]
    assert launches(live(logs)) == launches(in_turn(logs[::-1])) == sized(range(8))


@pytest.mark.parametrize("skew", [-7200, 7200])
def test_a_worker_with_a_wrong_clock_stays_in_its_launch(skew):
    right, wrong = log(rows(range(12), 0, 8), "a", -5), log(rows(range(12), 1 + skew, 8), "b", skew - 5)
    assert launches(live([right, [(time - skew, record) for time, record in wrong]])) == sized(range(12))
