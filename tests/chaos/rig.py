"""A pipeline under load from live workers, with a ledger of all that was sent to it."""

import json
import random
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException

from tests.chaos.faults import FAULTS, LONGEST_STALL, SESSION_TIMEOUT
from tests.deployment import Deployment
from tests.pipeline.producing import produce, set_topic, stored_rows
from tests.services.cluster import kafka_cluster
from tests.services.process import wait_until
from tests.support import ROOT

LIVE_RUNS = ["run-0", "run-1", "run-5"]  # The last is in another partition.
CLOSE_SOON = "[fold]\nopen_steps = 3\nclose_grace_seconds = 0\n"
COMPACT_SOON = {"segment.ms": "3000", "min.cleanable.dirty.ratio": "0.01"}


class Ledger:
    def __init__(self):
        self.steps = Counter()
        self.invalid = self.undecodable = 0
        self.stalls = []

    def expect(self, run, rows):
        self.steps.update((run, row["step"]) for row in rows)

    def against(self, exporter):
        scrape, counted = exporter.scrape(), Counter()
        for run in {run for run, _ in self.steps}:
            counted.update(
                {(run, s["step"]): s["metrics"]["samples"] for s in (exporter.run(run) or {"steps": []})["steps"]}
            )
        return {
            "emitted": self.steps.total() + self.invalid,
            "counted": scrape.sum("samples_total"),
            "lost": scrape.sum("samples_lost_total"),
            "rejected": scrape.sum("samples_rejected_total"),
            "deduplicated": scrape.sum("samples_deduplicated_total"),
            "steps": len(self.steps),
            "steps miscounted": sum(counted[key] != self.steps[key] for key in counted | self.steps),
            "bad records sent": self.undecodable,
            "bad records counted": scrape.sum("records_rejected_total"),
        }


def balances(entries):
    return (
        entries["emitted"] == entries["counted"] + entries["lost"] + entries["rejected"]
        and entries["bad records sent"] == entries["bad records counted"]
        and not entries["steps miscounted"]
        and not entries.get("counters that fell")
        and not entries.get("steps with wrong rows")
        and not entries.get("rows off in the store")
        and entries.get("longest stall, s", 0) <= LONGEST_STALL
    )


class Rig:
    def __init__(self, brokers, deployment, seed):
        self.brokers, self.deployment, self.chance = brokers, deployment, random.Random(seed)
        self.ledger, self.partitions, self.workers = Ledger(), 2, []
        self.add_worker().ready()
        set_topic(deployment, "state", COMPACT_SOON)
        self.exporter = deployment.exporter("--ingest")
        self._stop_file = deployment.directory / "stop"
        by_http = {"ROLLOUTWATCH_INGEST_URL": self.exporter.url}
        self._emitters = [
            deployment.program(sys.executable, ROOT / "tests/chaos/emitter.py", run, self._stop_file, env=env)
            for run, env in [*dict.fromkeys(LIVE_RUNS).items(), ("run-0", None), ("run-1", by_http)]
        ]
        self._fallen, self._watching = [], True
        self._watcher = threading.Thread(target=self._watch_counters, daemon=True)
        self._watcher.start()

    def add_worker(self):
        self.workers.append(self.deployment.worker(session_timeout=SESSION_TIMEOUT))
        return self.workers[-1]

    def take_worker(self):
        return self.workers.pop(self.chance.randrange(len(self.workers)))

    def send_json(self, run, rows, partition=None):
        produce(self.deployment, [json.dumps(row).encode() for row in rows], run.encode(), partition)
        self.ledger.expect(run, rows)

    def wait_for_every_partition_to_commit(self):
        since = time.time()
        for number in range(self.partitions):
            self.send_json("spread", [{"step": 0}], number)

        def have_committed():
            partitions = self.exporter.ready().json("/api/pipeline")["partitions"].values()
            return sum(partition["committed_at"] > since for partition in partitions) == self.partitions

        wait_until(have_committed, 120, "every partition to commit")

    def longest_stall(self, seconds):
        """Watches the live runs' counts for that long, and on until each has moved. Returns the longest standstill."""
        began = time.monotonic()
        counts, moved_at, longest = {}, dict.fromkeys(LIVE_RUNS, began), 0
        while min(moved_at.values()) <= began + seconds:
            assert time.monotonic() < began + 180, f"the counts stand still at {counts}"
            time.sleep(0.5)
            earlier, counts = counts, self.exporter.ready().scrape().by("run", "samples_total")
            longest = max(longest, time.monotonic() - min(moved_at.values()))
            moved_at |= {run: time.monotonic() for run in LIVE_RUNS if run in earlier and counts[run] != earlier[run]}
        return longest

    def settle(self):
        """Stops the load, and returns the ledger as the running exporter sees it and as a new one does."""
        self._stop_file.touch()
        for emitter in self._emitters:
            report = json.loads(wait_until(lambda e=emitter: _report_of(e), 60, "an emitter's report"))
            self.ledger.steps.update({(report["run"], int(step)): count for step, count in report["steps"].items()})
            self.ledger.invalid += report["invalid"]
        with suppress(TimeoutError):
            wait_until(lambda: balances(self.ledger.against(self.exporter.ready())), 120, "the ledger to balance")
        self.wait_for_every_partition_to_commit()  # Whatever was going to count twice has had its chance.
        with suppress(TimeoutError):
            wait_until(lambda: balances(self.ledger.against(self.exporter)), 30, "the ledger to balance")
        self._watching = False
        self._watcher.join()
        assert all(worker.alive for worker in self.workers)
        rows, steps = stored_rows(self.deployment, self.partitions), self.ledger.steps
        with suppress(TimeoutError):
            wait_until(lambda: not self._rows_off(), 30, "the exporter's rows")
        live = self.ledger.against(self.exporter) | {
            "counters that fell": len(self._fallen),
            "steps with wrong rows": sum(rows[key] != steps[key] for key in rows | steps),
            "rows off in the store": self._rows_off(),
            "frozen brokers": len(self.ledger.stalls),
            "longest stall, s": max(self.ledger.stalls, default=0),
        }
        return live, self.ledger.against(self.deployment.exporter().ready())

    def _rows_off(self):
        by_run = Counter(run for run, _ in self.ledger.steps.elements())
        return sum(abs(self.exporter.rows(run) - count) for run, count in by_run.items())

    def _watch_counters(self):
        highest = {}
        while self._watching:
            with suppress(OSError, HTTPException):
                for name, labels, value, *_ in self.exporter.scrape().samples:
                    if name.startswith("rolloutwatch_") and name.endswith(("_total", "_bucket", "_count", "_sum")):
                        key = name, *sorted(labels.items())
                        if value < highest.get(key, 0):
                            self._fallen.append(key)
                        highest[key] = value
            time.sleep(0.5)


def _report_of(emitter):
    return next((line for line in emitter.output().splitlines(True) if line.startswith("{") and line[-1] == "\n"), None)


def run_chaos(directory, count, seed, say=lambda _: None, kinds=FAULTS, broker_count=1):
    """Every kind of fault comes once in each round, in a seeded order and at seeded moments."""
    with (
        kafka_cluster(directory / "kafka", broker_count) as brokers,
        Deployment(directory, ",".join(broker.address for broker in brokers), config=CLOSE_SOON) as deployment,
    ):
        rig = Rig(brokers, deployment, seed)
        rounds = [rig.chance.sample(kinds, len(kinds)) for _ in range(count // len(kinds) + 1)]
        for number, fault in enumerate([fault for faults in rounds for fault in faults][:count], 1):
            time.sleep(rig.chance.uniform(0, 2))
            say(f"{number:3}/{count} {fault.__name__.replace('_', ' ')}")
            fault(rig)
        return rig.settle()
