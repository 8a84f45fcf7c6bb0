import json

import pytest

from tests.frameworks.pinned_torch import TRL
from tests.readers.dumps import metrics_by_step

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved", numbered=False)


@pytest.fixture(scope="module")
def read(folder):
    # torch lets this variable turn `weights_only` off, but only for callers that do not insist.
    env = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    return json.loads(TRL.run("-m", "tests.frameworks.drive_torch_dumps", folder, env=env).stdout)


def test_slimes_own_dumps_load(read):
    steps = metrics_by_step(read["runs"]["plain"])
    assert {key: (step["samples"], step["reward/mean"]) for key, step in steps.items()} == {
        ("train", 1): (4, 0.5),
        ("val", 1): (4, 0.5),
    }


def test_tensors_in_a_sample_are_read_as_numbers(read):
    step = metrics_by_step(read["runs"]["saved"])["train", 70_000]
    assert (step["samples"], step["reward/mean"], step["response_len/mean"]) == (1, 0.5, 2)


def test_no_code_in_a_file_is_run(read, folder):
    assert "weights_only=True" in read["rejected"]["code.pt"]
    assert not (folder / "mark").exists()


def test_refusals_name_their_cause_and_checkpoints_are_passed_over(read):
    assert read["rejected"].keys() == {"code.pt", "cut.pt", "numpy.pt"}
    assert read["rejected"]["numpy.pt"].startswith("it holds numpy.")
    assert "damaged or unfinished" in read["rejected"]["cut.pt"]
