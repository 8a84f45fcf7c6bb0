import json

import pytest

from tests.deployment import Deployment
from tests.pipeline.producing import simulated
from tests.services.process import free_port
from tests.support import COMMAND, command, write_jsonl


def assert_one_sentence(status, output, cause):
    assert (status, output.count("\n")) == (2, 1), output
    assert output.startswith("rolloutwatch: ")
    assert cause in output


def test_report_json_has_the_documented_shape_and_names_bad_lines(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [*simulated("swe", [2, 1, 3], broken_from=2), {"step": "x"}])
    done = command("report", path, "--json")
    report = json.loads(done.stdout)
    [run] = report["runs"]
    assert (done.returncode, run["run"]) == (0, "swe")
    assert [(s["step"], s["split"], s["sources"]["math"]["samples"]) for s in run["steps"]] == [
        (n, "train", 16) for n in (1, 2, 3)
    ]
    expected = {"check": "reward_missing", "severity": "critical", "split": "train", "source": None, "active": True}
    expected |= {"first_step": 2, "raised_at_step": 2, "last_step": 3, "explained_by": None}
    [finding] = run["findings"]
    assert finding.items() >= expected.items()
    assert finding["examples"][0].keys() >= {"id", "error"}
    assert "tool_errors" in run["blind"]
    assert [(line["path"], line["line"]) for line in report["rejected"]] == [(str(path), 97)]


@pytest.mark.parametrize(("broken_from", "status"), [(None, 0), (1, 1)])
def test_fail_on_sets_the_exit_status(tmp_path, broken_from, status):
    path = write_jsonl(tmp_path / "a.jsonl", simulated("run", range(3), broken_from=broken_from))
    assert command("report", path, "--fail-on", "critical").returncode == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "absent.jsonl"], "absent.jsonl: no such file"),
        (["report", "notes.txt"], "notes.txt: no rollouts recognised"),
        (["report", "empty"], "found no rollouts in empty"),
        (["report", "empty", "--config", "typo.toml"], "windw_seconds"),
        (["serve", "notes.txt"], "notes.txt: no rollouts recognised"),
        (["publish", "notes.txt"], "--brokers"),
        (["stream", "--brokers", "kafka://user:secret@127.0.0.1"], "host:port"),
    ],
)
def test_bad_input_gets_one_sentence(tmp_path, arguments, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("hello\n")
    (tmp_path / "typo.toml").write_text("[fold]\nwindw_seconds = 1\n")
    done = command(*arguments, cwd=tmp_path)
    assert_one_sentence(done.returncode, done.stderr, cause)
    assert "secret" not in done.stderr


def test_an_unreachable_broker_gets_one_sentence(tmp_path):
    address, path = f"127.0.0.1:{free_port()}", write_jsonl(tmp_path / "a.jsonl", [{"reward": 1}])
    with Deployment(tmp_path, address) as deployment:
        for process in [
            deployment.program(COMMAND, *arguments) for arguments in (["publish", path], ["serve"], ["stream"])
        ]:
            assert_one_sentence(process.wait(90), process.output(), f"cannot use Kafka at {address}")
