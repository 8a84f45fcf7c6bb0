"""`serve --ingest` as a process, with the local log and with Kafka."""

import gzip
import json
import os
import re
import socket
import sys
from urllib.error import HTTPError

import pytest

from rolloutwatch.ingest.sinks import LogSink
from rolloutwatch.settings import Settings
from rolloutwatch_core.schema import limits
from tests.deployment import PATIENCE, Deployment
from tests.pipeline.producing import simulated
from tests.services.kafka import kafka_broker
from tests.services.process import free_port, wait_until
from tests.services.web import get
from tests.support import ROOT, command, only_run, run_program, write_jsonl

EMIT = """
import sys
import rolloutwatch as rw
for n in range(int(sys.argv[1])):
    rw.emit(run="sent", step=n // 1000, group=n // 8, reward=None)
assert rw.flush(60)
"""
CHECK = """
import time
while not (findings := rw.check()):
    time.sleep(0.2)
print(findings[0].check)
"""


def numbered(rows):
    return [row | {"producer": "p", "sequence": n} for n, row in enumerate(rows)]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(params=["local log", "kafka"])
def deployment(request, tmp_path, prefix):
    brokers = request.getfixturevalue("broker").address if request.param == "kafka" else None
    with Deployment(tmp_path, brokers, prefix) as deployment:
        if brokers:
            deployment.worker()
        yield deployment


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    env = {"ROLLOUTWATCH_TOKEN": "reads", "ROLLOUTWATCH_INGEST_TOKEN": "writes"}
    with Deployment(tmp_path_factory.mktemp("guarded"), env=env) as deployment:
        yield deployment.exporter("--ingest").ready()


def test_what_was_answered_outlasts_a_kill_and_counts_once_when_it_is_sent_again(deployment):
    rows, exporter = numbered(simulated("posted", range(6))), deployment.exporter("--ingest").ready()
    status, answer = exporter.ingest([*rows[:100], {"run": "posted", "step": "soon"}])
    exporter.kill()
    assert (status, answer["accepted"], [problem["line"] for problem in answer["problems"]]) == (200, 100, [101])

    exporter = deployment.exporter("--ingest").ready()
    exporter.wait_for(100)
    packed = gzip.compress("\n".join(map(json.dumps, rows[50:])).encode())
    assert exporter.ingest(packed, headers={"Content-Encoding": "gzip"})[0] == 200
    exporter.wait_for(50, "samples_deduplicated_total")
    assert [step["metrics"]["samples"] for step in exporter.run("posted")["steps"]] == [32] * 6
    assert exporter.scrape().sum("samples_rejected_total") == 1


def test_a_worker_spools_until_the_monitor_is_there_and_then_checks_its_run(deployment):
    port, spool = free_port(), deployment.directory / "worker/spool"
    env = {
        "ROLLOUTWATCH_INGEST_URL": f"http://127.0.0.1:{port}/api/ingest",
        "ROLLOUTWATCH_DIR": str(spool.parent),
        "ROLLOUTWATCH_RUN": "sent",
    }
    worker = deployment.program(sys.executable, "-c", EMIT + CHECK, 30_000, env=env)
    wait_until(lambda: "Samples wait in" in worker.output() and any(spool.glob("*.rwlog")), PATIENCE, "a spool")
    exporter = deployment.exporter("--ingest", port=port)
    exporter.wait_for(30_000)
    assert worker.wait(PATIENCE) == 0
    assert "reward_missing" in worker.output()
    assert not list(spool.iterdir())


def test_publish_sends_a_dead_workers_spool_and_a_dump_once(tmp_path):
    port = free_port()
    env = {"ROLLOUTWATCH_INGEST_URL": f"http://127.0.0.1:{port}", "ROLLOUTWATCH_DIR": str(tmp_path / "worker")}
    assert "`rolloutwatch publish` sends them" in run_program(sys.executable, "-c", EMIT, 50, env=env).stderr
    assert "FAIL ingest: cannot reach the monitor" in command("doctor", env=env).stdout
    write_jsonl(tmp_path / "worker/dump.jsonl", simulated("dumped", range(2)))
    with Deployment(tmp_path) as deployment:
        exporter = deployment.exporter("--ingest", port=port).ready()
        assert "ok   ingest" in command("doctor", env=env).stdout
        for _ in range(2):
            assert command("publish", env=env).returncode == 0
        exporter.wait_for(114, "samples_deduplicated_total")
        assert exporter.scrape().by("run", "samples_total") == {"sent": 50, "dumped": 64}


def test_the_manuals_curl_works_beside_other_paths(tmp_path):
    manual = (ROOT / "docs/ingest.md").read_text()
    script, shown = re.findall(r"```(?:sh|json)\n(curl .*?|\{.*?)```", manual, re.DOTALL)[:2]
    (tmp_path / "dumps").mkdir()
    with Deployment(tmp_path) as deployment:
        exporter = deployment.exporter(tmp_path / "dumps", "--ingest").ready()
        sent = run_program("sh", "-c", script.replace("127.0.0.1:9847", exporter.address), env={"no_proxy": "*"})
        assert json.loads(sent.stdout) == json.loads(shown)
        exporter.wait_for(2)


def test_the_ingest_token_writes_and_cannot_read(guarded):
    statuses = [guarded.ingest([{"step": 1}], headers=bearer(token))[0] for token in ("writes", "reads", "wrong")]
    assert [*statuses, guarded.ingest([{"step": 1}])[0]] == [200, 200, 401, 401]
    for path in "/", "/metrics", "/api/runs", "/api/rows/runs":
        with pytest.raises(HTTPError, match="401"):
            get(guarded.url + path, bearer("writes"))


@pytest.mark.parametrize("token", ["wrong", "writes"])
def test_a_worker_that_is_refused_keeps_its_samples_and_says_why(guarded, tmp_path, token):
    env = {"ROLLOUTWATCH_INGEST_URL": guarded.url, "ROLLOUTWATCH_INGEST_TOKEN": token}
    said = run_program(sys.executable, "-c", EMIT, 5, env=env | {"ROLLOUTWATCH_DIR": str(tmp_path)}).stderr
    assert ("check ROLLOUTWATCH_INGEST_TOKEN" in said) == any(tmp_path.rglob("*.rwlog")) == (token == "wrong")
    assert token not in said


@pytest.mark.parametrize(
    ("body", "query", "headers", "status"),
    [
        (b"{}", "", {"Origin": "https://elsewhere.example"}, 403),
        (b"{}", "?runs=a", {}, 400),
        (b"{}", "?partitions=many", {}, 400),
        (b"no samples", "", {}, 400),
        (b"not gzip", "", {"Content-Encoding": "gzip"}, 400),
        (gzip.compress(b" " * 20 * limits.MAX_INGEST_BYTES, 1), "", {"Content-Encoding": "gzip"}, 413),
    ],
    ids=["another site", "parameter", "partitions", "junk", "encoding", "swelling"],
)
def test_bad_requests_are_refused(guarded, body, query, headers, status):
    assert guarded.ingest(body, query, headers | bearer("writes"))[0] == status


def test_a_large_body_is_refused_before_it_is_sent(guarded):
    with socket.create_connection(("127.0.0.1", guarded.port), PATIENCE) as link:
        link.sendall(b"POST /api/ingest HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer writes\r\n")
        link.sendall(b"Content-Length: 9000000000\r\n\r\n")
        assert link.recv(100).startswith(b"HTTP/1.1 413")


def test_a_sender_past_the_rate_is_refused_and_nothing_of_that_request_counts(tmp_path):
    with Deployment(tmp_path, config="[ingest]\nrecords_per_second = 1") as deployment:
        exporter = deployment.exporter("--ingest").ready()
        assert exporter.ingest([{"step": 1}] * 1000, "?run=fast")[0] == 200
        status, answer = exporter.ingest([{"step": 2}], "?run=fast")
        assert (status, "at most 1 lines" in answer["error"]) == (429, True)
    assert only_run(tmp_path / "log")["samples"] == 1000


def test_a_full_disk_is_refused_and_without_the_option_nothing_is_taken(tmp_path):
    with Deployment(tmp_path, env={"ROLLOUTWATCH_FREE_BYTES": str(2**60)}) as deployment:
        exporter = deployment.exporter("--ingest").ready()
        assert exporter.ingest([{"step": 1}])[0] == 503
        assert "ROLLOUTWATCH_FREE_BYTES" in exporter.output()
        exporter.kill()
        status, answer = deployment.exporter().ready().ingest([{"step": 1}])
        assert (status, "--ingest" in answer["error"]) == (404, True)


def test_the_log_and_its_name_are_flushed_before_the_answer(log_dir, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor)))
    LogSink(Settings.from_environment().destination).write([("run", b"record")], None)
    [file] = log_dir.glob("*.rwlog")
    assert [(one.st_ino, one.st_size) for one in flushed] == [
        (p.stat().st_ino, p.stat().st_size) for p in (file, log_dir)
    ]


@pytest.mark.slow
def test_it_does_not_answer_yes_while_kafka_is_away(tmp_path):
    rows = numbered(simulated("posted", range(2)))
    with kafka_broker(tmp_path / "kafka") as broker, Deployment(tmp_path, broker.address) as deployment:
        deployment.worker().ready()
        exporter = deployment.exporter("--ingest").ready()
        assert exporter.ingest(rows[:10])[0] == 200
        broker.kill()
        assert [exporter.ingest(rows)[0] for _ in range(2)] == [503, 503]
        broker.start()
        wait_until(lambda: exporter.ingest(rows)[0] == 200, PATIENCE, "Kafka to take them")
        exporter.wait_for(64)
