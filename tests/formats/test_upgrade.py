"""A live pipeline on real Kafka goes from the release to today's code, one part at a time."""

import json
import signal
import sys

import pytest

from tests.deployment import PATIENCE, Deployment
from tests.pipeline.producing import rounded, simulated
from tests.release.checkout import FIRST, LATEST, released_path
from tests.support import command, only_run, write_jsonl

pytestmark = pytest.mark.slow

_TRAINER = """
import json, pathlib, sys, time
import rolloutwatch as rw
rows, go_on = [json.loads(line) for line in open(sys.argv[1])], pathlib.Path(sys.argv[2])
for number, row in enumerate(rows):
    if number == len(rows) // 2:
        assert rw.flush(60)
        while not go_on.exists():
            time.sleep(0.02)
    if row.get("event") == "signals":
        rw.signals(row["values"], step=row["step"], run=row["run"])
    else:
        rw.emit(**row)
    time.sleep(0.005)
assert rw.flush(60)
"""
ADDED = {"task": "t", "tools": {"bash": {"calls": 2}}, "tags": {"node": "n7"}, "timings": {"grade": 3}}
SIZE, EACH = 32, 6 * 32 + 4
"""Each trainer stops in the middle of a group, and pauses in the middle of another."""


class Pipeline:
    def __init__(self, deployment, release):
        self.deployment, self.release = deployment, release
        self.upgraded = set()
        self.rows = [row | {"tool_calls": 2, "tool_errors": 0} for row in simulated("run", range(40), SIZE)]
        self.sent = 0
        self.parts = {part: self._start(part) for part in ("worker", "exporter")}

    def environment(self, part):
        return {} if part in self.upgraded else self.release

    def _start(self, part):
        plain = self.deployment.env
        self.deployment.env = plain | self.environment(part)
        try:
            return self.deployment.worker() if part == "worker" else self.deployment.exporter()
        finally:
            self.deployment.env = plain

    def train(self, upgrading=None):
        """A trainer sends half of its samples, and the rest while a part is being replaced."""
        if upgrading == "client":
            self.upgraded.add("client")
        rows = self.rows[self.sent : self.sent + EACH]
        if "client" in self.upgraded:
            signals = {"event": "signals", "run": "run", "step": rows[-1]["step"], "values": {"kl": 0.5}}
            rows = [row | ADDED for row in rows] + [signals, signals | {"step": 99}]
        path = write_jsonl(self.deployment.directory / f"from-{self.sent}.jsonl", rows)
        go_on = path.with_suffix(".go")
        trainer = self.deployment.program(sys.executable, "-c", _TRAINER, path, go_on, env=self.environment("client"))
        self.parts["exporter"].wait_for(self.sent + len(rows) // 2, run="run")
        go_on.touch()
        if upgrading in self.parts:
            self.parts[upgrading].signal(signal.SIGTERM)
            self.parts[upgrading].wait(PATIENCE)
            self.upgraded.add(upgrading)
            self.parts[upgrading] = self._start(upgrading)
        assert trainer.wait(PATIENCE) == 0, trainer.output()
        self.sent += EACH
        self.check()

    def check(self):
        exporter = self.parts["exporter"]
        exporter.wait_for(self.sent, run="run")
        scrape, steps = exporter.scrape(), rounded(exporter.run("run")["steps"])
        assert [scrape.sum(name) for name in ("records_rejected_total", "samples_lost_total", "finding")] == [0, 0, 0]
        assert exporter.is_guarded() == ("exporter" in self.upgraded)  # The release really is what runs.
        expected = only_run(write_jsonl(self.deployment.directory / "sent" / "all.jsonl", self.rows[: self.sent]))
        for step, wanted in zip(steps, rounded(expected["steps"]), strict=True):
            wanted["metrics"].pop("group/reward_std", None)  # The release did not keep it.
            assert step["metrics"].items() >= wanted["metrics"].items()


@pytest.mark.parametrize("commit", [FIRST, LATEST])
@pytest.mark.parametrize("order", [("exporter", "worker", "client"), ("client", "worker", "exporter")], ids="-".join)
def test_counts_stay_exact_through_an_upgrade(order, commit, tmp_path, broker, prefix):
    release = {"PYTHONPATH": released_path(commit)}
    program = "import rolloutwatch as rw\nfor _ in range(50): rw.emit(run='logged', reward=1)"
    with Deployment(tmp_path, broker.address, prefix) as deployment:
        pipeline = Pipeline(deployment, release)
        offline = {"ROLLOUTWATCH_BROKERS": "", "ROLLOUTWATCH_DIR": str(tmp_path / "offline")}
        assert deployment.program(sys.executable, "-c", program, env=release | offline).wait(PATIENCE) == 0
        pipeline.parts["worker"].ready()
        assert command("publish", tmp_path / "offline", env=deployment.env | release).returncode == 0

        for part in order if order[0] != "client" else (None, *order):
            pipeline.train(upgrading=part)

        exporter = pipeline.parts["exporter"]
        assert command("publish", tmp_path / "offline", env=deployment.env).returncode == 0
        exporter.wait_for(50, "samples_deduplicated_total", run="logged")
        exporter.wait_for(50, run="logged")
        *_, whole, last = exporter.run("run")["steps"]
        added = [whole["metrics"].get(key) for key in ("tool/bash/calls", "timing/grade/mean")]
        assert (added, last["metrics"].get("signal/kl")) == ([2 * SIZE, 3], 0.5), json.dumps(last)
        assert "group/reward_std" in whole["metrics"]
