"""Measures an exporter with a long history. docs/performance.md holds the results.

    python -m benchmarks.long_life fleet RUNSxSTEPS [--judged]
    python -m benchmarks.long_life logs STEPS
    python -m benchmarks.long_life idle FILES

`fleet` writes the records that a stream worker would have written for simulated steps of 256 samples straight to a real
broker, with the rows of each run's last 20 steps. `logs` puts one run's history, in steps of 64, in local logs beside a
live run. `idle` watches many small dumps. It reads /proc, so it needs Linux.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import kafka
import numpy as np
from msgspec.structs import replace

from benchmarks.sizing import (
    GROUP_SIZE,
    GROUPS,
    MIB,
    PARTITIONS,
    PATIENCE,
    fleet,
    is_idle,
    peak_mib,
    scrape,
    simulated_step,
)
from rolloutwatch.transport import local_log
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.aggregate.columns import ROW_TYPE
from rolloutwatch_core.aggregate.repacking import select_rows
from rolloutwatch_core.aggregate.summary import StepKey
from rolloutwatch_core.formats.batch import Batch, encode_batch
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.schema.sample import Sample
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_core.state.records import Cursor, Key, Segment, decode_value, encode_value
from rolloutwatch_core.state.settings import FoldConfig
from tests.deployment import Deployment, Exporter, Scrape
from tests.services.kafka import LocalKafka
from tests.services.process import wait_until
from tests.services.usage import cpu_seconds
from tests.services.web import answers

STEP_SIZE = GROUPS * GROUP_SIZE
DISTINCT_STEPS = 50
STEPS_WITH_ROWS = 20
Results = dict[str, float]


def folded(batches: list[Batch], now: float) -> list[Segment]:
    partition = Partition(FoldConfig())
    partition.add([Arrival(batch, now) for batch in batches])
    values = [change.value for change in partition.take_changes() if change.key.kind == "segment"]
    return sorted((decode_value("segment", value) for value in values), key=lambda segment: segment.key)


def broken_step(run: str, step: int) -> list[Batch]:
    return list(batches_of([Sample(step=step, group=number // 8) for number in range(STEP_SIZE)], run))


def write_history(connection: Connection, runs: list[str], steps: int) -> None:
    """Every run is live, and the first loses all its rewards in its last step."""
    now, open_from = time.time(), steps - FoldConfig().open_steps
    batches = [simulated_step(step) for step in range(DISTINCT_STEPS)]
    opened, [broken] = folded(batches, now), folded(broken_step("template", 0), now)
    closed = [Segment.of(one.key, one.summary().closed(), now, closed=True) for one in opened]
    partition = Partition(FoldConfig())
    partition.add([Arrival(batches[0], now)])
    [state] = [decode_value("run", change.value) for change in partition.take_changes() if change.key.kind == "run"]
    state.totals["train"] = replace(state.totals["train"], samples=steps * STEP_SIZE)
    with closing(connection.open(kafka.KafkaProducer, 30, linger_ms=50, batch_size=2**19)) as producer:

        def send(topic: str, place: int, key: Key, value: object) -> None:
            producer.send(topic, encode_value(value), key.encode(), partition=place % PARTITIONS)

        for step in range(steps):
            is_open = step >= open_from
            for place, run in enumerate(runs):
                segment = (opened if is_open else closed)[(step + place) % DISTINCT_STEPS]
                segment = broken if (place, step) == (0, steps - 1) else segment
                segment = replace(segment, key=StepKey("", "train", step), touched=now - 60 * (steps - 1 - step))
                topic = connection.state if is_open else connection.steps
                send(topic, place, Key("segment", step * len(runs) + place, run), segment)
            producer.flush()
        for step in range(steps - STEPS_WITH_ROWS, steps):
            rows = simulated_step(step)
            for run in runs:
                producer.send(connection.rollouts, encode_batch(replace(rows, run=run, producer="")), run.encode())
        for place, run in enumerate(runs):
            send(connection.state, place, Key("run", 0, run), replace(state, last_arrival=time.time()))
        for place in range(PARTITIONS):
            send(connection.state, place, Key("cursor"), Cursor(counted_until=now))


def slowly(condition: Callable[[], object], what: str, pause: float = 0.2) -> None:
    wait_until(lambda: time.sleep(pause) or condition(), PATIENCE, what)


def until_alerting(start: Callable[[], Exporter], run: str, label: str, results: Results) -> Exporter:
    def note(moment: str) -> None:
        results[f"{label}: seconds until {moment}"] = round(time.monotonic() - began, 1)
        results[f"{label}: CPU seconds until {moment}"] = round(cpu_seconds(exporter.pid), 1)

    began, exporter = time.monotonic(), start()
    slowly(lambda: answers(f"{exporter.url}/readyz"), "the exporter")
    note("ready")
    alert = f'rolloutwatch_finding{{check="reward_missing",run="{run}"'.encode()
    asked, text = time.monotonic(), scrape(exporter)
    results[f"{label}: seconds for the first scrape"] = round(time.monotonic() - asked, 2)
    if alert not in text:
        slowly(lambda: alert in scrape(exporter), "the alert")
    note("a scrape has the alert")
    return exporter


def measure_starts(deployment: Deployment, arguments: list[Path], run: str, samples: int, judged: bool) -> Results:
    results: Results = {}
    data = deployment.directory / "data"
    start = partial(deployment.exporter, *arguments, "--data-dir", data)
    exporter = until_alerting(start, run, "empty store", results)
    slowly(lambda: not exporter.json("/api/pipeline")["files_waiting"], "the old files", 2)
    if judged:
        slowly(lambda: not exporter.json("/api/pipeline")["runs_catching_up"], "the older steps", 2)
        results["empty store: CPU seconds until all is judged"] = round(cpu_seconds(exporter.pid))
        slowly(lambda: is_idle(exporter), "the rows and the charts")
    else:
        time.sleep(60)  # For the rows, the charts and some runs' history, which all take memory.
    scrape(exporter)
    results["empty store: peak MiB"] = peak_mib(exporter.pid)
    exporter.kill()
    exporter = until_alerting(start, run, "after SIGKILL", results)
    if (counted := Scrape(scrape(exporter).decode()).sum("samples_total")) != samples:
        raise RuntimeError(f"there are {samples} samples, but the exporter has {counted}")
    results["after SIGKILL: peak MiB"] = peak_mib(exporter.pid)
    results["data folder: MiB"] = round(sum(path.stat().st_size for path in data.rglob("*")) / MIB)
    return results


def measure_fleet(directory: Path, options: argparse.Namespace) -> Results:
    count, steps = fleet(options.size)
    runs = [f"simulated-{number:04}" for number in range(count)]
    with LocalKafka(directory / "kafka", quick_start=False) as broker, Deployment(directory, broker.address) as site:
        site.worker(partitions=PARTITIONS).ready().kill()  # It creates the topics.
        write_history(Connection(broker.address, site.prefix, {}), runs, steps)
        return measure_starts(site, [], runs[0], count * steps * STEP_SIZE, options.judged)


def measure_logs(directory: Path, options: argparse.Namespace) -> Results:
    steps, logs, long_ago = int(options.size), directory / "logs", (time.time() - 86_400,) * 2
    batches = [select_rows(simulated_step(step), list(range(64))) for step in range(DISTINCT_STEPS)]
    for first in range(0, steps, 500):
        path = logs / f"{first}.rwlog"
        numbered = (at_step(batches[step % DISTINCT_STEPS], step) for step in range(first, min(first + 500, steps)))
        local_log.append(path, map(encode_batch, numbered), 0o600)
        os.utime(path, long_ago)
    local_log.append(logs / "live.rwlog", map(encode_batch, broken_step("live", 0)), 0o600)
    with Deployment(directory) as site:
        return measure_starts(site, [logs], "live", steps * 64 + STEP_SIZE, options.judged)


def at_step(batch: Batch, step: int) -> Batch:
    rows = np.frombuffer(batch.rows, ROW_TYPE).copy()
    rows["step"] = step
    return replace(batch, rows=rows.tobytes(), producer="history", sequence=step * len(rows))


def measure_idle(directory: Path, options: argparse.Namespace) -> Results:
    count, folder = int(options.size), directory / "run"
    folder.mkdir()

    def write(number: int) -> None:
        (folder / f"{number}.jsonl").write_text(json.dumps({"step": number // 64, "reward": number % 2}) + "\n")

    def is_counted(samples: int) -> bool:
        return answers(f"{exporter.url}/readyz") and exporter.scrape().sum("samples_total") == samples

    for number in range(count):
        write(number)
    with Deployment(directory) as site:
        exporter = site.exporter(folder)
        slowly(lambda: is_counted(count), "the files", 2)
        results: Results = {"CPU seconds to read them": round(cpu_seconds(exporter.pid), 1)}
        time.sleep(45)  # For the checks, the charts and the rows to be done.
        before = cpu_seconds(exporter.pid)
        time.sleep(30)
        results["idle: cores"] = round((cpu_seconds(exporter.pid) - before) / 30, 3)
        write(count)
        began = time.monotonic()
        slowly(lambda: is_counted(count + 1), "the new file")
        results |= {
            "seconds until a new file counts": round(time.monotonic() - began, 1),
            "MiB": peak_mib(exporter.pid),
        }
        exporter.kill()
        exporter = site.exporter(folder)
        slowly(lambda: is_counted(count + 1), "the restart")
        return results | {"after SIGKILL: CPU seconds until ready": round(cpu_seconds(exporter.pid), 1)}


def main() -> None:
    measures = {"fleet": measure_fleet, "logs": measure_logs, "idle": measure_idle}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("size")
    parser.add_argument("--judged", action="store_true", help="Wait until every older step has been judged.")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        results = measures[options.measure](Path(scratch), options)
    print(json.dumps(results | {"load average": round(os.getloadavg()[0], 1)}, indent=2))


if __name__ == "__main__":
    main()
