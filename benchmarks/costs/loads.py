"""Simulated samples as Kafka records, and the way to send them."""

import os
from collections import defaultdict

import msgspec

from rolloutwatch_core.formats.batch import encode_batch
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.schema.sample import parse_sample
from tests.services.process import wait_until

TIME = 1_700_000_000


def batches(rows, each, producers=1):
    """`each` samples of one run in a batch, from that many producers in turn."""
    waiting, made = defaultdict(list), []
    for row in rows:
        queue = waiting[row["run"]]
        queue.append(parse_sample(row | {"time": TIME, "worker": f"worker-{len(made) % producers}"}))
        if len(queue) == each:
            made += batches_of(waiting.pop(row["run"]), "")
    return made + [batch for queue in waiting.values() for batch in batches_of(queue, "")]


def numbered(made, producers=1):
    """As records from new producers, so that sending the same batches again counts again."""
    names, sequences = [os.urandom(8).hex() for _ in range(producers)], defaultdict(int)
    for number, batch in enumerate(made):
        batch.producer = names[number % producers]
        batch.sequence = sequences[batch.producer, batch.run]
        sequences[batch.producer, batch.run] += batch.span
        yield batch.run.encode(), encode_batch(batch)


def send(bench, topic, records):
    path = bench.directory / "records"
    path.write_bytes(msgspec.msgpack.encode(list(records)))
    assert bench.run("peers.load", bench.brokers, topic, path, peer=True) == 0


def wait_until_counted(exporter, samples):
    def counted():
        return sum(run["samples"] for run in exporter.json("/api/runs")["runs"])

    wait_until(lambda: counted() >= samples, 300, f"{samples} samples")
    assert counted() == samples
