import random
import shutil

import pyarrow
import pyarrow.parquet

from tests.readers.dumps import FIXTURES, Follower, metrics_by_step
from tests.support import only_run

TRL = FIXTURES / "trl"


def write_step(folder, step, rows):
    """Simulated rows, in TRL's order of columns."""
    rows = [
        {"step": step, "prompt": f"task {n // 4}", "completion": "4", **row, "advantage": 0.0}
        for n, row in enumerate(rows)
    ]
    path = folder / f"completions/completions_{step:05d}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def test_one_functions_none_is_not_a_missing_reward():
    run = only_run(TRL / "mixed")
    steps = metrics_by_step(run)
    assert run["run"] == "mixed"
    assert [step["reward/mean"] for step in steps.values()] == [0.25, 0.5, 0.40625]
    first = steps["train", 1]
    assert (first["reward/missing/count"], first["extra/math_reward/count"], first["group/count"]) == (0, 4, 2)
    assert run["findings"] == []


def test_none_from_every_function_is_missing_even_beside_logged_numbers():
    run = only_run(TRL / "unscorable")
    assert [step["metrics"]["reward/missing/count"] for step in run["steps"]] == [4, 4, 4]
    assert run["steps"][0]["metrics"]["extra/share/count"] == 8
    assert [finding["check"] for finding in run["findings"]] == ["reward_missing"]


def test_logged_columns_are_extras_and_no_part_of_the_reward(tmp_path):
    rows = [{"a": 0.5, "b": 0.25, "share": share, "length": 40, "later": 1.0} for share in (0.0, 0.1)]
    step = metrics_by_step(only_run(write_step(tmp_path, 1, rows)))["train", 1]
    assert (step["reward/min"], step["reward/max"], step["extra/length/mean"]) == (0.75, 0.75, 40)


def write_mixed_run(folder, shares_of_code, logs_task):
    chance = random.Random(0)
    for step, share in enumerate(shares_of_code, 1):
        tasks = ["code" if chance.random() < share else "math" for _ in range(4)]
        rows = [
            {"math": None, "code": None, task: float(chance.random() < 0.5), **({"task": task} if logs_task else {})}
            for task in tasks
            for _ in range(4)
        ]
        write_step(folder, step, rows)


def test_a_steady_mix_of_tasks_raises_nothing(tmp_path):
    write_mixed_run(tmp_path, [0.2] * 60, logs_task=False)
    assert only_run(tmp_path)["findings"] == []


def test_a_changing_mix_raises_nothing_if_a_column_names_the_task(tmp_path):
    write_mixed_run(tmp_path, [0] * 30 + [0.6] * 30, logs_task=True)
    run = only_run(tmp_path)
    assert {source for step in run["steps"] for source in step["sources"]} == {"code", "math"}
    assert run["findings"] == []


def test_turns_and_tool_failures_are_counted_from_the_conversation(tmp_path):
    reply = {"role": "assistant", "content": ""}
    results = [{"role": "tool", "content": content} for content in ("4", "{'error': 'no such tool'}")]
    path = write_step(tmp_path, 1, [{"completion": [reply, *results, reply], "a": 1.0}])
    step = metrics_by_step(only_run(path))["train", 1]
    assert (step["num_turn/max"], step["tool/calls"], step["tool/errors"]) == (2, 2, 1)


def test_a_folder_is_followed_as_files_are_written_and_overwritten(tmp_path):
    follower, written = Follower(tmp_path), TRL / "mixed/completions/completions_00001.parquet"
    path = tmp_path / "completions" / written.name
    path.parent.mkdir()
    path.write_bytes(written.read_bytes()[:2000])
    assert follower.poll() == {}
    shutil.copy(written, path)
    write_step(tmp_path, 2, [{"a": 1.0}] * 4)
    assert follower.poll() == {("train", 1): 8, ("train", 2): 4}
    assert follower.poll(write_step(tmp_path, 1, [{"a": 1.0}] * 2)) == {("train", 1): 2, ("train", 2): 4}
