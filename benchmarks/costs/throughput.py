"""What the stream app folds for each second of CPU."""

import json
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

from benchmarks.costs import loads
from benchmarks.costs.bench import ENVIRONMENT, PEERS
from benchmarks.costs.samples import STEP_SIZE, simulated, two_counts
from tests.pipeline.producing import admin_of
from tests.services.install import program
from tests.services.kafka import maven_jars
from tests.services.process import Process, wait_until
from tests.services.usage import cpu_seconds, resident_megabytes

RUNS = 20
ALONE = 1
"""Each record in a Kafka batch of its own, as when every worker sends one sample now and then."""


def beside_peers(bench):
    """The stream app: samples for each CPU-second, 20 runs in one partition, after a round to warm up"""
    ours = {each: _ours(bench, each, steps=20 if each == 1 else 40) for each in (1, 8, 64, 512)}
    ours_alone = _ours(bench, 1, steps=8, together=ALONE)
    _ours(bench, None, steps=10)

    faust = [sys.executable, "-m", "benchmarks.costs.peers.faust_tables", "worker", "--without-web"]
    quix = [PEERS.python, "-m", "benchmarks.costs.peers.quix_state"]
    jars = maven_jars("kafka-streams", "kafka-streams")
    streams = [program("java"), "-cp", jars / "*", Path(__file__).parent / "peers/Counts.java"]
    _peer(bench, "Faust, windowed tables", faust, steps=1)
    quix_rate = _peer(bench, "Quix Streams, keyed state", quix, steps=10)
    quix_alone = _peer(bench, "Quix Streams, a Kafka batch each", quix, steps=8, together=ALONE)
    streams_rate = _peer(bench, "Kafka Streams, exactly-once", streams, steps=40, warm_ups=4)

    bench.target("100,000 samples a CPU-second at 64 a record", ours[64] >= 100_000)
    for text, lead in {
        "twice Kafka Streams at 64 a record and above": min(ours[64], ours[512]) / streams_rate,
        "twice Quix Streams at 1 a record": ours[1] / quix_rate,
        "twice Quix Streams with a Kafka batch each": ours_alone / quix_alone,
    }.items():
        bench.target(f"{text} ({lead:.1f})", lead >= 2)


def _rounds(count, steps):
    """Each round's samples: that many new steps of every run."""
    size = steps * STEP_SIZE * RUNS
    rows = simulated(count * size, RUNS)
    return (list(islice(rows, size)) for _ in range(count))


def _ours(bench, each, steps, together=10_000):
    """With no `each`, the very JSON records that the peers get."""
    rates, expected = [], Counter()
    with bench.deployment() as deployment:
        worker = deployment.worker(partitions=1, session_timeout=10).ready()
        exporter = deployment.exporter().ready()
        for number, rows in enumerate(_rounds(1 + bench.rounds, steps), 1):
            records = list(loads.numbered(loads.batches(rows, each))) if each else _as_json(rows)
            expected.update(two_counts(rows))
            before = cpu_seconds(worker.pid)
            loads.send(bench, f"{deployment.prefix}.samples", records, together)
            loads.wait_until_counted(exporter, number * len(rows))
            rates.append(len(rows) / (cpu_seconds(worker.pid) - before))
        _check(exporter, expected)
        memory = resident_megabytes(worker.pid, peak=True)
    label = f"{each} a record" if each else "the peers' JSON records"
    label += ", a Kafka batch each" if together == ALONE else ""
    rate = bench.figure(f"rolloutwatch, {label} ({memory:.0f} MB)", rates[1:], "/s")
    if memory >= 300:
        bench.target("a stream worker is under 300 MB", False)
    return rate


def _check(exporter, expected):
    """Every step's stop reasons, and its mean of turns."""
    steps = {
        f"run-{n}/{step['step']}": step["metrics"] for n in range(RUNS) for step in exporter.run(f"run-{n}")["steps"]
    }
    turns = Counter()
    for key, count in expected.items():
        step, kind, value = key.rsplit("/", 2)
        if kind == "reason":
            assert steps[step][f"stop_reason/{value}/count"] == count
        else:
            turns[step] += int(value) * count
    assert {step: round(metrics["num_turn/mean"] * STEP_SIZE) for step, metrics in steps.items()} == turns


def _as_json(rows):
    return [(row["run"].encode(), json.dumps(row).encode()) for row in rows]


def _peer(bench, label, command, steps, together=10_000, warm_ups=1):
    rates = []
    with bench.deployment() as deployment:
        topic = deployment.prefix
        with admin_of(deployment) as admin:
            admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
        env = ENVIRONMENT | {"BROKERS": bench.brokers, "TOPIC": topic}
        peer = deployment.enter_context(Process(command, deployment.directory / "peer.log", env, deployment.directory))
        for number, rows in enumerate(_rounds(warm_ups + bench.rounds, steps), 1):
            expected = two_counts(rows)
            questions = [
                (run.encode(), json.dumps({"report": [key for key in expected if key.startswith(f"{run}/")]}).encode())
                for run in (f"run-{n}" for n in range(RUNS))
            ]
            records, before = _as_json(rows) + questions, cpu_seconds(peer.pid)
            loads.send(bench, topic, records, together)
            wait_until(lambda number=number: len(_answers(peer)) >= RUNS * number, 120, label)
            rates.append(len(rows) / (cpu_seconds(peer.pid) - before))
            counted = {key: count for line in _answers(peer)[-RUNS:] for key, count in json.loads(line).items()}
            assert counted == expected, label
        memory = resident_megabytes(peer.pid, peak=True)
    return bench.figure(f"{label} ({memory:.0f} MB)", rates[warm_ups:], "/s")


def _answers(peer):
    output = peer.output()
    assert peer.alive, output[-4000:]
    return [line[7:] for line in output.splitlines(keepends=True) if line.startswith("COUNTS ") and line.endswith("\n")]


def sharing(bench):
    """A second stream worker: each one's CPU for the same load, 20 runs in 6 partitions"""
    made = loads.batches(simulated(200_000, RUNS), 1)
    with bench.deployment() as deployment:
        workers = [deployment.worker(partitions=6, session_timeout=10).ready()]
        exporter, sent = deployment.exporter().ready(), 0

        def cpu_of_each():
            nonlocal sent
            records, before = list(loads.numbered(made)), [cpu_seconds(worker.pid) for worker in workers]
            loads.send(bench, f"{deployment.prefix}.samples", records)
            loads.wait_until_counted(exporter, sent := sent + len(made))
            return [cpu_seconds(worker.pid) - earlier for worker, earlier in zip(workers, before, strict=True)]

        alone = bench.figure("one worker", [cpu_of_each()[0] for _ in range(bench.rounds)], "CPU s")
        workers.append(deployment.worker(partitions=6, session_timeout=10).ready())
        wait_until(lambda: workers[1].output().count("is ours") >= 3, 60, "the rebalance")
        both = [cpu_of_each() for _ in range(bench.rounds)]
    shares = [
        bench.figure(f"two workers: the {name}", [pair[n] for pair in both], "CPU s")
        for n, name in enumerate(("first", "second"))
    ]
    bench.target("a second worker shares the load", max(shares) < 0.8 * alone)
