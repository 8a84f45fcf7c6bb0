"""A user's rule, added to the configuration of a running monitor, reaches every way out."""

import pytest

import rolloutwatch as rw
from tests.checks.runs import steps
from tests.core.folding import records_of
from tests.deployment import PATIENCE, Deployment
from tests.feedback.support import Endpoint
from tests.pipeline.producing import produce
from tests.services.process import wait_until
from tests.support import write_jsonl

RULE = """
[[rules]]
name = "cost"
metric = "extra/cost/mean"
above = 1.1
severity = "critical"
"""


def costly():
    """From step 50 on, one worker's rollouts cost more. Older steps have left the exporter's memory by the end."""
    samples = steps(range(100), 32, run="run", worker=lambda place: f"node-{place % 4}")
    return [one | {"extras": {"cost": 1 + (one["step"] >= 50 and one["worker"] == "node-3")}} for one in samples]


@pytest.mark.parametrize("feed", ["files", "kafka"])
def test_a_new_rule_takes_effect_and_a_bad_file_changes_nothing(tmp_path, feed, request, prefix):
    brokers = request.getfixturevalue("broker").address if feed == "kafka" else None
    with Endpoint() as endpoint, Deployment(tmp_path, brokers, prefix) as deployment:
        paths = [] if brokers else [write_jsonl(tmp_path / "files" / "a.jsonl", costly())]
        if brokers:
            deployment.worker(partitions=1).ready()
            produce(deployment, records_of(costly()))
        exporter = deployment.exporter(*paths, "--webhook", endpoint.url).ready()
        exporter.wait_for(3200)
        assert exporter.scrape().series("finding") == []

        def rule_findings():
            return [one for one in exporter.run("run")["findings"] if one["check"] == "rule" and one["suspects"]]

        (tmp_path / "config.toml").write_text(RULE)
        wait_until(lambda: [one["first_step"] for one in rule_findings()] == [50], PATIENCE, "the rule")
        assert rule_findings()[0]["suspects"][0]["value"] == "node-3"
        assert exporter.scrape().by("subject", "incident", check="rule", severity="critical") == {"cost": 1}

        (tmp_path / "config.toml").write_text(RULE + "abov = 2")
        wait_until(lambda: exporter.scrape().sum("config_up") == 0, PATIENCE, "the refusal")
        assert "abov" in exporter.log.read_text()
        assert exporter.scrape().sum("finding", check="rule") == 1
        assert [post["finding"]["subject"] for post in endpoint.posts(1) if post["page"]] == ["cost"]


def test_a_critical_rule_stops_a_trainer(log_dir, tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text(RULE)
    monkeypatch.setenv("ROLLOUTWATCH_CONFIG", str(tmp_path / "config.toml"))
    rw.init("run", dir=log_dir)
    rw.emit(*costly())
    with pytest.raises(rw.CriticalFinding, match="the rule “cost” holds"):
        rw.check(raise_on_critical=True, timeout=PATIENCE)
