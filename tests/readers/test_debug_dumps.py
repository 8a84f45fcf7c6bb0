"""With a stand-in for torch. tests/frameworks/test_torch_dumps.py uses the real one."""

import gzip
import pickle
import shutil
import sys
import zipfile
from types import SimpleNamespace

import pytest

from tests.readers.dumps import FIXTURES, Follower, metrics_by_step
from tests.support import only_run, read_paths, runs_of, write_jsonl

SLIME = FIXTURES / "slime/plain"
DUMP = SLIME / "rollout_data/1.pt"


@pytest.fixture
def torch(monkeypatch):
    def load(path, *, weights_only, **_):
        assert weights_only is True
        stand_in.loaded.append(path.name)
        with zipfile.ZipFile(path) as archive:
            return pickle.loads(archive.read(archive.namelist()[0]))

    stand_in = SimpleNamespace(__version__="2.13.0+cpu", load=load, loaded=[])
    monkeypatch.setitem(sys.modules, "torch", stand_in)
    return stand_in


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{path.stem}/data.pkl", pickle.dumps(content, protocol=2))
    return path


def sample(**changes):
    return {"index": 0, "group_index": 0, "reward": 1.0, "status": "completed", "response_length": 3, **changes}


def only_reason(path):
    [rejection] = read_paths(path).status.rejections
    return rejection.reason


def test_slimes_dumps_are_one_run_and_each_is_loaded_once(torch):
    run = only_run(SLIME)
    steps = metrics_by_step(run)
    assert (run["run"], list(steps), torch.loaded) == ("plain", [("train", 1), ("val", 1)], ["1.pt", "eval_1.pt"])
    names = "samples", "reward/mean", "extra/acc/mean", "truncated_ratio", "response_len/mean", "group/count"
    assert [steps["train", 1][name] for name in names] == [4, 0.5, 0.5, 0.5, 7, 2]


def test_the_step_is_the_files_and_not_the_samples_rollout_id(torch, tmp_path):
    path = save(tmp_path / "5.pt", {"rollout_id": 5, "samples": [sample(rollout_id=812)]})
    assert list(metrics_by_step(only_run(path))) == [("train", 5)]


def test_relaxs_dumps_follow_relaxs_rules(torch, tmp_path):
    relax = {"abort_count": 0, "decoded_tokens": []}
    samples = [
        sample(**relax, metadata={"stop_reason": "env_error:refused", "rollout_turns": 3, "start_rollout_id": 3}),
        sample(**relax, metadata=None, status="truncated", response="again " * 500),
        sample(**relax, reward=None, custom_advantage=0.5),
    ]
    step = metrics_by_step(only_run(save(tmp_path / "5.pt", {"rollout_id": 5, "samples": samples})))["train", 5]
    assert (step["stop_reason/env_error/count"], step["stop_reason/unknown/count"], step["num_turn/max"]) == (1, 2, 3)
    assert (step["staleness/max"], step["repetition_frac"], step["reward/deferred/count"]) == (2, 1 / 3, 1)


def test_dumps_beside_relaxs_results_do_not_count_the_same_samples_twice(torch, tmp_path):
    save(tmp_path / "exp/rollout_data/5.pt", {"rollout_id": 5, "samples": [sample()]})
    write_jsonl(tmp_path / "exp/rollout_result/train/5.jsonl", [{"rollout_id": 5, "agent_turns": 1, "reward": 1}])
    assert {name: run["samples"] for name, run in runs_of(read_paths(tmp_path)).items()} == {"exp": 1, "exp-debug": 1}


def test_checkpoints_and_training_data_are_passed_over_unloaded(torch, tmp_path):
    shutil.copy(DUMP, tmp_path)
    checkpoint = save(tmp_path / "model_world_size_8_rank_0.pt", {"model": {}, "consumed_samples": 5})
    save(tmp_path / "train_data/1_0.pt", {"rollout_id": 1, "rank": 0, "samples": [sample()]})
    save(tmp_path / "train_data/1.pt", {"format_version": 2, "rollout_id": 1, "samples": [sample()]})
    save(tmp_path / "dataset_state.pt", {"consumed_samples": 5})
    (tmp_path / "legacy.pt").write_bytes(pickle.dumps({"step": 1, "reward": 2}, protocol=0))
    assert only_run(tmp_path)["samples"] == 4
    assert "was not loaded" in only_reason(checkpoint)
    assert torch.loaded == ["1.pt"]


def test_without_torch_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert only_reason(DUMP) == "reading a .pt dump needs torch 2.10 or later: install it"


def test_a_torch_too_old_to_be_safe_loads_nothing(torch):
    torch.__version__ = "2.9.1+cu129"
    assert only_reason(DUMP) == "torch 2.9.1+cu129 cannot load a .pt file safely: install 2.10 or later"
    assert torch.loaded == []


def test_a_compressed_dump_says_to_unpack_it(torch, tmp_path):
    (tmp_path / "1.pt.gz").write_bytes(gzip.compress(DUMP.read_bytes()))
    assert "unpack it" in only_reason(tmp_path)


def test_an_entry_that_is_no_sample_is_rejected_alone(torch, tmp_path):
    monitor = read_paths(save(tmp_path / "5.pt", {"rollout_id": 5, "samples": [sample(), 3, sample()]}))
    assert [(one.line, one.reason) for one in monitor.status.rejections] == [(2, "not a sample")]
    assert monitor.reports(None)[0].view.state.samples == 2


def test_a_folder_is_followed_as_dumps_are_written_and_redone(torch, tmp_path):
    follower, path = Follower(tmp_path), tmp_path / "1.pt"
    path.write_bytes(DUMP.read_bytes()[:1000])
    assert follower.poll() == {}
    shutil.copy(DUMP, path)
    assert follower.poll() == {("train", 1): 4}
    assert follower.poll(save(path, {"rollout_id": 1, "samples": [sample()]})) == {("train", 1): 1}
