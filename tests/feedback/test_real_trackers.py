"""The examples, with the real libraries offline."""

import json
from pathlib import Path

import pytest

from tests.feedback.libraries import LIBRARIES
from tests.services.process import free_port
from tests.support import ROOT

pytestmark = pytest.mark.long

DRIVER = Path(__file__).with_name("drive_tracker.py")


def stored_by(tracker, example, folder):
    nowhere = f"http://127.0.0.1:{free_port()}"
    offline = {
        "HOME": str(folder),
        "CLEARML_OFFLINE_MODE": "1",
        "CLEARML_API_HOST": nowhere,
        "CLEARML_CACHE_DIR": str(folder / "clearml-cache"),
        # Its reporter forks while its own threads run git, which can hang it under load.
        "CLEARML_CONFIG_FILE": str(folder / "clearml.conf"),
        "WANDB_MODE": "offline",
        "WANDB_BASE_URL": nowhere,
        # Its system monitor would look for a cloud's metadata service.
        "WANDB_X_DISABLE_MACHINE_INFO": "true",
        "WANDB_X_DISABLE_META": "true",
        "WANDB_X_DISABLE_STATS": "true",
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": nowhere,
    }
    (folder / "clearml.conf").write_text("sdk.development.report_use_subprocess: false\n")
    script = ROOT / "examples/trackers" / example
    ran = LIBRARIES.run(DRIVER, "run", script, log_dir=folder / "log", env=offline, cwd=folder)
    assert "refused the network" not in ran.stderr
    assert "rolloutwatch: " not in ran.stderr
    return json.loads(LIBRARIES.run(DRIVER, "read", tracker, env=offline, cwd=folder).stdout.splitlines()[-1])


def assert_has_every_step_and_the_late_one(points):
    steps = [step for step, _ in points]
    assert sorted(steps) == [0, 1, 2, 3, 4]
    assert steps.index(1) > steps.index(3)
    assert dict(points) == pytest.approx({step: step / 10 for step in range(5)})


def test_wandb_keeps_a_late_step(tmp_path):
    stored = stored_by("wandb", "to_wandb.py", tmp_path)
    assert_has_every_step_and_the_late_one(stored["reward"])
    assert stored["axes"] == {"rollouts/*": "rollouts/step"}


def test_a_second_wandb_run_leaves_the_trainers_own_steps_alone(tmp_path):
    stored = stored_by("wandb", "to_wandb_beside.py", tmp_path)
    assert_has_every_step_and_the_late_one(stored["reward"])
    assert stored["loss"] == [0.9, 0.7]


def test_tensorboard_keeps_a_late_step(tmp_path):
    assert_has_every_step_and_the_late_one(stored_by("tensorboard", "to_tensorboard.py", tmp_path)["reward"])


def test_clearml_keeps_a_late_step(tmp_path):
    assert_has_every_step_and_the_late_one(stored_by("clearml", "to_clearml.py", tmp_path)["reward"])
