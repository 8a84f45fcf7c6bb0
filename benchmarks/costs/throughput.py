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


def beside_peers(bench):
    """The stream app: samples for each CPU-second, 20 runs in one partition, after warming up"""
    faust = [sys.executable, "-m", "benchmarks.costs.peers.faust_tables", "worker", "--without-web"]
    quix = [PEERS.python, "-m", "benchmarks.costs.peers.quix_state"]
    jars = maven_jars("kafka-streams", "kafka-streams")
    streams = [program("java"), "-cp", jars / "*", Path(__file__).parent / "peers/Counts.java"]
    contenders = {
        "ours, 1 a record": _ours(bench, 1, steps=12),
        "Quix Streams": _peer(bench, quix, steps=12),
        "ours, 64 a record": _ours(bench, 64, steps=40),
        "Kafka Streams": _peer(bench, streams, steps=40, warm_ups=3),
        "ours, the peers' JSON records": _ours(bench, None, steps=6),
        "Faust's windowed tables": _peer(bench, faust, steps=1),
    }
    # They take turns, because a shared machine's speed drifts over minutes.
    rounds = list(zip(*contenders.values(), strict=True))
    rates = {label: [turn[n][0] for turn in rounds] for n, label in enumerate(contenders)}
    memory = {label: megabytes for label, (_, megabytes) in zip(contenders, rounds[-1], strict=True)}
    medians = {label: bench.figure(f"{label} ({memory[label]:.0f} MB)", rates[label], "/s") for label in contenders}

    bench.target("100,000 samples a CPU-second at 64 a record", medians["ours, 64 a record"] >= 100_000)
    bench.target("a stream worker is under 300 MB", all(memory[label] < 300 for label in memory if "ours" in label))
    for ours, peer, wanted in (
        ("ours, 64 a record", "Kafka Streams", 2.5),
        ("ours, 1 a record", "Kafka Streams", 1),
        ("ours, 1 a record", "Quix Streams", 2),
    ):
        lead = medians[ours] / medians[peer]
        bench.target(f"{ours}: {wanted} times {peer} ({lead:.2f})", lead >= wanted)


def _rounds(count, steps):
    """Each round's samples: that many new steps of every run."""
    size = steps * STEP_SIZE * RUNS
    rows = simulated(count * size, RUNS)
    return (list(islice(rows, size)) for _ in range(count))


def _ours(bench, each, steps):
    """Yields each round's rate and the peak memory. With no `each`, it gets the peers' JSON records."""
    expected = Counter()
    with bench.deployment() as deployment:
        worker = deployment.worker(partitions=1, session_timeout=10).ready()
        exporter = deployment.exporter().ready()
        for number, rows in enumerate(_rounds(1 + bench.rounds, steps), 1):
            records = list(loads.numbered(loads.batches(rows, each))) if each else _as_json(rows)
            expected.update(two_counts(rows))
            before = cpu_seconds(worker.pid)
            loads.send(bench, f"{deployment.prefix}.samples", records)
            loads.wait_until_counted(exporter, number * len(rows))
            if number > 1:
                yield len(rows) / (cpu_seconds(worker.pid) - before), resident_megabytes(worker.pid, peak=True)
        _check(exporter, expected)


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


def _peer(bench, command, steps, warm_ups=1):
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
            loads.send(bench, topic, records)
            wait_until(lambda number=number: len(_answers(peer)) >= RUNS * number, 120, "the peer's counts")
            rate = len(rows) / (cpu_seconds(peer.pid) - before)
            counted = {key: count for line in _answers(peer)[-RUNS:] for key, count in json.loads(line).items()}
            assert counted == expected, command
            if number > warm_ups:
                yield rate, resident_megabytes(peer.pid, peak=True)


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
