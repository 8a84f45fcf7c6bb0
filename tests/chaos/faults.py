"""Each way to break the pipeline. A fault records in the ledger whatever it sends."""

import json
import signal
import time
from contextlib import suppress

from kafka.errors import KafkaError

from rolloutwatch_core.formats import batch as wire
from tests.core.folding import records_of
from tests.pipeline.producing import admin_of, produce, set_topic
from tests.services.process import wait_until

SESSION_TIMEOUT = 3
LONGEST_STALL = 30
"""Seconds for which one frozen broker of three may hold up a run's counts."""
_MOST_PARTITIONS = 8


def sigkill(rig):
    rig.take_worker().kill()
    rig.add_worker()


def sigterm(rig):
    worker = rig.take_worker().ready()
    worker.signal(signal.SIGTERM)
    rig.add_worker()
    assert worker.wait(60) == 0, worker.output()


def pause_until_evicted(rig):
    """The worker wakes up believing that it still owns its partitions."""
    sleeper = rig.take_worker().ready()
    sleeper.signal(signal.SIGSTOP)
    rig.add_worker()
    rig.wait_for_every_partition_to_commit()
    sleeper.signal(signal.SIGCONT)
    time.sleep(2)
    rig.take_worker().kill()
    rig.workers.append(sleeper)


def fail_in_mid_transaction(rig):
    """The steps topic refuses its half of each transaction, after the state topic has taken the other."""
    rig.wait_for_every_partition_to_commit()

    def failures():
        return sum(worker.output().count("MessageSizeTooLarge") for worker in rig.workers)

    before = failures()
    set_topic(rig.deployment, "steps", {"max.message.bytes": "100"})
    wait_until(lambda: failures() > before, 90, "a transaction to fail")
    set_topic(rig.deployment, "steps", {"max.message.bytes": str(2**26)})


def add_partition(rig):
    if rig.partitions < _MOST_PARTITIONS:
        rig.partitions += 1
        with admin_of(rig.deployment) as admin:
            admin.create_partitions({f"{rig.deployment.prefix}.samples": rig.partitions})
    rig.send_json("spread", [{"step": 1}] * 5, partition=rig.partitions - 1)


def scale_to_three_and_back(rig):
    while len(rig.workers) < 3:
        rig.add_worker()
    for worker in rig.workers:
        worker.ready()
    rig.wait_for_every_partition_to_commit()
    while len(rig.workers) > 1:
        rig.take_worker().signal(signal.SIGTERM)


def restart_broker(rig):
    for process in (*rig.workers, rig.exporter):
        process.ready()  # Commands that find no broker at their start exit, for their supervisor to restart.
    broker = rig.chance.choice(rig.brokers)
    broker.kill()
    time.sleep(rig.chance.uniform(0, 4))
    broker.start()


def freeze_broker(rig, leader_of=None):
    """It keeps its connections and accepts new ones, until every run is being counted again without it."""
    topics = [f"{rig.deployment.prefix}.{name}" for name in ("samples", "state", "steps", "rollouts")]
    topics += ["__consumer_offsets", "__transaction_state"]

    def leaders_when_in_sync():
        with suppress(KafkaError), admin_of(rig.deployment) as admin:
            described = {topic["name"]: topic["partitions"] for topic in admin.describe_topics(topics)}
            if all(len(part["isr_nodes"]) == len(rig.brokers) for parts in described.values() for part in parts):
                return {name: parts[0]["leader_id"] for name, parts in described.items()}
        return None

    rig.wait_for_every_partition_to_commit()
    rig.longest_stall(0)
    leaders = wait_until(leaders_when_in_sync, 120, "every replica to be in sync")
    broker = rig.brokers[leaders[leader_of or rig.chance.choice(topics)] - 1]
    broker.pause()
    rig.ledger.stalls.append(rig.longest_stall(15))
    broker.resume()


def restart_exporter(rig):
    rig.exporter.kill()
    rig.exporter = rig.deployment.exporter("--ingest", port=rig.exporter.port)


def resend_by_http_across_a_restart(rig):
    producer = f"p{rig.chance.getrandbits(32)}"
    rows = [{"step": n // 100, "producer": producer, "sequence": n} for n in range(600)]

    def post(part, query=""):
        def stored():
            status, answer = rig.exporter.ready().ingest(part, f"?run=posted{query}")
            return status == 200 and answer

        return wait_until(stored, 120, "the monitor to store a request")

    pin = f"&partitions={post([])['partitions']}"
    post(rows[:400], pin)
    add_partition(rig)
    restart_exporter(rig)
    post(rows[200:], pin)
    rig.ledger.expect("posted", rows)


def duplicate_and_reorder(rig):
    producer = f"p{rig.chance.getrandbits(32)}"
    rows = [{"step": step} for step in range(6) for _ in range(1000)]
    records = records_of(rows, "resent", producer) * 2
    produce(rig.deployment, rig.chance.sample(records, len(records)), partition=0)
    rig.ledger.expect("resent", rows)


def send_to_a_step_closed_long_ago(rig):
    rig.send_json("run-0", [{"step": 0}] * 7)


def send_poison(rig):
    produce(rig.deployment, [b"\x00\xff", wire.MAGIC + b"\x01\x00\x93"])
    rig.ledger.undecodable += 2


def send_a_newer_format(rig):
    produce(rig.deployment, [wire.MAGIC + bytes([wire.VERSION + 1, 0]) + b"later"])
    rig.ledger.undecodable += 1


def send_from_a_clock_hours_off(rig):
    rows = [{"step": 2, "time": time.time() + hours * 3600} for hours in (-9, 9)]
    produce(rig.deployment, [json.dumps(row).encode() for row in rows], b"run-1")
    rig.ledger.expect("run-1", rows)


FAULTS = [
    sigkill,
    sigterm,
    pause_until_evicted,
    fail_in_mid_transaction,
    add_partition,
    scale_to_three_and_back,
    restart_broker,
    restart_exporter,
    resend_by_http_across_a_restart,
    duplicate_and_reorder,
    send_to_a_step_closed_long_ago,
    send_poison,
    send_a_newer_format,
    send_from_a_clock_hours_off,
]
CLUSTER_FAULTS = [*FAULTS, freeze_broker]
