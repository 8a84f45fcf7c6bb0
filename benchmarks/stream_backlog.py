"""Measures one stream worker on a backlog, with and without rows: its peak memory and its CPU time.

    python -m benchmarks.stream_backlog [RUNSxSTEPS ...]

Simulated steps of 256 samples wait in a real broker before the worker starts. The two workers run side by side,
so that a busy machine slows both alike. It reads /proc, so it needs Linux.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.sizing import PARTITIONS, fleet, send, simulated_step, topic_bytes, wait_until_counted
from rolloutwatch.transport.kafka_link import KafkaLink
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.state.settings import FoldConfig
from tests.deployment import Deployment
from tests.services.kafka import LocalKafka
from tests.services.usage import cpu_seconds, resident_megabytes


def measure(kafka: LocalKafka, directory: Path, run_count: int, steps: int, rows: bool) -> dict[str, float]:
    connection = Connection(kafka.address, f"backlog-{'rows' if rows else 'plain'}", {})
    runs, samples = [f"simulated-{number:04}" for number in range(run_count)], 0
    with closing(KafkaLink(connection, 30, 120)) as link:
        for step in range(steps):
            send(link, batch := simulated_step(step), runs)
            samples += len(batch.ids) * run_count
    with Deployment(
        directory / connection.prefix, kafka.address, connection.prefix, env={"ROLLOUTWATCH_ROWS": str(rows)}
    ) as deployment:
        worker = deployment.worker(partitions=PARTITIONS, session_timeout=30).ready()
        wait_until_counted(deployment)
        time.sleep(FoldConfig().close_grace_seconds + 2)  # Closing the steps is part of the work.
        wait_until_counted(deployment)
        return {
            "samples": samples,
            "rows": rows,
            "peak MiB": round(resident_megabytes(worker.pid, peak=True)),
            "CPU seconds": round(cpu_seconds(worker.pid), 1),
            "restarts of a partition": worker.output().count("starts again"),
            "rollouts topic: bytes a sample": round(topic_bytes(kafka, f"{connection.prefix}.rollouts") / samples),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fleets", nargs="*", type=fleet, default=[(100, 400)])
    for runs, steps in parser.parse_args().fleets:
        with TemporaryDirectory() as scratch, LocalKafka(Path(scratch, "kafka")) as kafka:
            for result in ThreadPoolExecutor(2).map(partial(measure, kafka, Path(scratch), runs, steps), (False, True)):
                print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
