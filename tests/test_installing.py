"""The ways that users install it, each in a new environment with versions resolved afresh."""

import json
import sys
from pathlib import Path

import pytest

from tests.deployment import Deployment
from tests.pipeline.producing import produce
from tests.services.process import free_port
from tests.support import ROOT, run_program, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def must(*args, **options):
    done = run_program(*args, timeout=400, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(params=["a wheel", "a git URL"])
def source(request, tmp_path):
    if request.param == "a git URL":
        if not (ROOT / ".git").exists():
            pytest.skip("this is not a git checkout")
        return f"git+{ROOT.as_uri()}"
    must(Path(sys.executable).with_name("uv"), "build", "--quiet", "--out-dir", tmp_path / "dist", ROOT)
    return next((tmp_path / "dist").glob("*.whl")).as_uri()


def test_it_runs_outside_the_checkout(source, tmp_path, broker, prefix):
    must(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, installed = (
        [tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile"],
        tmp_path / "venv/bin/rolloutwatch",
    )
    must(*pip, source)
    write_jsonl(tmp_path / "run/a.jsonl", [{"reward": 1}] * 3)
    report = must(installed, "report", "run", "--json", "--html", "run.html", cwd=tmp_path)
    assert json.loads(report)["runs"][0]["samples"] == 3
    assert "reward_missing" in must(installed, "demo", "--duration", 15, "--port", free_port(), cwd=tmp_path)
    assert "the extra `stream`" in run_program(installed, "stream", "--brokers", broker.address).stderr

    # An older pip wants a host in a git URL that follows a name.
    must(*pip, f"rolloutwatch[stream] @ {source.replace('git+file://', 'git+file://localhost')}")
    with Deployment(tmp_path, broker.address, prefix) as deployment:
        deployment.program(installed, "stream", "--partitions", 1)
        exporter = deployment.exporter().ready()
        must(installed, "doctor", env=deployment.env, cwd=tmp_path)
        produce(deployment, [b'{"reward": 1}'] * 3)
        exporter.wait_for(3)
