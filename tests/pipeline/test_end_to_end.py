import json
import signal

import pytest

from tests.pipeline.producing import produce, rounded, simulated, start_emitter
from tests.services.process import wait_until
from tests.services.prometheus import Prometheus
from tests.support import ROOT, command, read_paths, runs_of, write_jsonl


def test_rollouts_flow_from_workers_through_kafka_and_faust_to_an_alert(deployment, tmp_path):
    raised = {"run": "all-errors", "step": 0, "reward": 0.0, "error": "TimeoutError: the sandbox did not start"}
    dump = write_jsonl(tmp_path / "dumps/0.jsonl", [raised | {"id": n} for n in range(32)])
    healthy, before = simulated("healthy", range(12), 64), simulated("spiky", range(8), 64)
    spike, foreign = simulated("spiky", range(8, 10), 64, broken_from=8), simulated("foreign", range(3))
    files = [write_jsonl(tmp_path / f"rollouts/{n}.jsonl", (healthy + before)[n::3]) for n in range(3)]
    files += [
        write_jsonl(tmp_path / f"rollouts/{name}.jsonl", rows) for name, rows in (("spike", spike), ("json", foreign))
    ]
    embedded = runs_of(read_paths(*files, dump))

    workers = [deployment.worker(partitions=4), deployment.worker(partitions=4)]
    exporter = deployment.exporter()
    prometheus = deployment.enter_context(
        Prometheus(tmp_path, [exporter.address], [ROOT / "deploy/prometheus/rules.yaml"])
    )
    wait_until(lambda: all("is ours" in worker.output() for worker in workers), 90, "both workers to own partitions")
    emitters = [start_emitter(deployment, path) for path in files[:3]]
    assert command("publish", dump, env=deployment.env).returncode == 0
    produce(deployment, [json.dumps(row).encode() for row in foreign], b"foreign", compression_type="gzip")
    assert [emitter.wait(90) for emitter in emitters] == [0, 0, 0]

    def scraped(metric):
        return {labels["run"]: value for labels, value in prometheus.query(f"sum by (run) (rolloutwatch_{metric})")}

    def alerting():
        firing = [alert["labels"] for alert in prometheus.alerts() if alert["state"] == "firing"]
        return {(labels["alertname"], labels.get("run"), labels["severity"]) for labels in firing}

    totals = {name: run["samples"] for name, run in embedded.items()}
    wait_until(lambda: scraped("samples_total") == totals | {"spiky": len(before)}, 90, "the healthy samples")
    assert not {run for _, run, _ in alerting()} & {"healthy", "spiky"}

    assert start_emitter(deployment, files[3]).wait(90) == 0
    wait_until(lambda: scraped("samples_total") == totals, 90, "the spike's samples")
    expected_alerts = {("RolloutRewardMissing", "spiky", "critical")}
    # A first step that reports no starts may still be open, so until it has gone quiet it only warns.
    expected_alerts |= {("RolloutErrors", "all-errors", "warning")}
    wait_until(lambda: alerting() >= expected_alerts, 90, "the alerts")
    assert alerting() == expected_alerts

    for name, run in embedded.items():
        assert rounded(exporter.run(name)["steps"]) == rounded(run["steps"])
        for step in run["steps"]:
            metrics, selector = step["metrics"], f'{{run="{name}", step="{step["step"]}"}}'
            for labels, value in prometheus.query(f"rolloutwatch_step_turns{selector}") or [({}, None)]:
                assert value == metrics[f"num_turn/{labels['percentile']}"]
            reasons = prometheus.query(f"rolloutwatch_step_stop_reasons{selector}")
            assert sum(value for _, value in reasons) == metrics["samples"]
            assert all(value == metrics[f"stop_reason/{labels['reason']}/count"] for labels, value in reasons)
    assert scraped("rewards_missing_total")["spiky"] == len(spike)

    for process in (*workers, exporter):
        process.signal(signal.SIGTERM)
    assert [process.wait(60) for process in (*workers, exporter)] == [0, 0, 0]


@pytest.mark.slow
def test_real_dumps_give_the_same_steps_through_kafka_as_from_files(deployment, shared):
    deployment.worker()
    exporter, embedded = deployment.exporter(), runs_of(read_paths(shared / "data"))
    assert command("publish", shared / "data", env=deployment.env).returncode == 0
    exporter.wait_for(sum(run["samples"] for run in embedded.values()))
    for name, run in embedded.items():
        assert rounded(exporter.run(name)["steps"]) == rounded(run["steps"])
