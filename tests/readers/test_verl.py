import shutil
import uuid

import pytest

from tests.readers.dumps import FIXTURES, Follower, metrics_by_step
from tests.support import only_run, read_paths, write_jsonl

VERL = FIXTURES / "verl"


def row(score=1.0, **more):
    return {"input": "2 + 2", "output": "4", "gts": "4", "score": score, "step": 3, **more}


@pytest.mark.parametrize("version", ["v1", "v0"])
def test_training_and_validation_folders_are_one_run(version):
    run = only_run(VERL / version)
    steps = metrics_by_step(run)
    assert run["run"] == version
    assert {key: (step["samples"], step["reward/mean"]) for key, step in steps.items()} == {
        ("train", 1): (8, 0.25),
        ("train", 2): (4, 0.5),
        ("val", 2): (4, 0.5),
    }
    assert run["findings"] == []


@pytest.mark.parametrize("version", ["v1", "v0"])
def test_validation_is_told_by_its_content_when_the_folder_does_not_say(version, tmp_path):
    shutil.copytree(VERL / version / "validation_data", tmp_path / "copied")
    assert list(metrics_by_step(only_run(tmp_path))) == [("val", 2)]


@pytest.mark.parametrize(("lacks", "in_val"), [({"output"}, 3), ({"input", "output", "gts", "reward"}, 2)])
def test_an_incomplete_first_row_does_not_change_how_the_rest_are_read(lacks, in_val, tmp_path):
    first = {key: value for key, value in row(reward=1.0).items() if key not in lacks}
    path = write_jsonl(tmp_path / "exp/3.jsonl", [first, row(reward=1.0), row(reward=1.0)])
    assert metrics_by_step(only_run(path))["val", 3]["samples"] == in_val


def test_v1_sessions_of_one_prompt_are_a_group():
    step = metrics_by_step(only_run(VERL / "v1"))["train", 1]
    assert (step["group/count"], step["group/zero_variance/count"]) == (4, 2)


def test_v0_has_no_groups_however_equal_the_prompts():
    assert "group/count" not in metrics_by_step(only_run(VERL / "v0"))["train", 1]


def test_an_episode_with_several_outputs_counts_once():
    steps = metrics_by_step(only_run(VERL / "v1-two-outputs-each"))
    assert [(step["samples"], step["group/count"]) for step in steps.values()] == [(4, 2), (4, 2)]


def test_null_filled_extras_count_only_where_they_were_given():
    step = metrics_by_step(only_run(VERL / "v1"))["val", 2]
    counts = {key: value for key, value in step.items() if key.startswith("extra/") and key.endswith("/count")}
    assert counts == {"extra/acc/count": 2, "extra/tests_passed/count": 2}


def test_rows_that_only_pad_the_batch_are_left_out(tmp_path):
    real, padding = uuid.uuid4(), f"pad{uuid.uuid4().hex}"
    rows = [row(uid=f"{real}_{n}_0") for n in range(2)] + [row(0.0, uid=f"{padding}_{n}_0") for n in range(6)]
    step = metrics_by_step(only_run(write_jsonl(tmp_path / "exp/3.jsonl", rows)))["train", 3]
    assert (step["samples"], step["reward/mean"]) == (2, 1.0)


def test_a_reward_function_may_return_a_key_called_reward(tmp_path):
    path = write_jsonl(tmp_path / "exp/rollout_data/3.jsonl", [row(reward=1.0), row(reward=0.0)])
    assert metrics_by_step(only_run(path))["train", 3]["extra/reward/mean"] == 0.5


def test_a_plain_uid_is_the_group_and_a_data_source_is_the_source(tmp_path):
    rows = [row(uid=str(uuid.UUID(int=n // 2)), data_source="math") for n in range(4)]
    [step] = only_run(write_jsonl(tmp_path / "exp/3.jsonl", rows))["steps"]
    assert step["sources"]["math"]["group/count"] == 2


def test_a_score_of_nan_is_missing(tmp_path):
    path = write_jsonl(tmp_path / "exp/3.jsonl", [row(float("nan"), reward=float("nan")), row(reward=1.0)])
    assert metrics_by_step(only_run(path))["val", 3]["reward/missing/count"] == 1


def test_a_foreign_row_is_rejected_and_the_rest_are_kept(tmp_path):
    monitor = read_paths(write_jsonl(tmp_path / "exp/3.jsonl", [row(), {"loss": 0.1}, row()]))
    assert [(one.line, one.reason) for one in monitor.status.rejections] == [(2, "not a row of a verl dump")]
    assert monitor.reports(None)[0].view.state.samples == 2


def test_a_folder_is_followed_as_steps_are_written_and_redone(tmp_path):
    follower, path = Follower(tmp_path), tmp_path / "exp/rollout_data/1.jsonl"
    assert follower.poll() == {}
    whole = (VERL / "v1/rollout_data/1.jsonl").read_bytes()
    path.parent.mkdir(parents=True)
    path.write_bytes(whole[: whole.index(b"\n") + 20])
    assert follower.poll() == {("train", 1): 1}
    path.write_bytes(whole)
    shutil.copytree(VERL / "v1/validation_data", tmp_path / "exp/validation_data")
    assert follower.poll() == {("train", 1): 8, ("val", 2): 4}
    write_jsonl(path, [row(step=1)] * 3)
    assert follower.poll(path) == {("train", 1): 3, ("val", 2): 4}
