"""Measures what a fleet costs: series, memory, CPU and disk. docs/performance.md holds the results.

    python -m benchmarks.sizing [RUNSxSTEPS ...]

Simulated runs go through a real broker, one stream worker and one exporter, while a real client holds 100,000 rollouts
open. It reads /proc, so it needs Linux. Times are CPU seconds, which a busy machine changes least.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import random
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from multiprocessing.synchronize import Event
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

import rolloutwatch as rw
from rolloutwatch.transport.kafka_link import KafkaLink
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.formats.batch import Batch, encode_batch
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.schema.sample import Sample
from rolloutwatch_core.state.settings import FoldConfig
from tests.deployment import Deployment, Exporter, Scrape
from tests.services.kafka import LocalKafka
from tests.services.process import Process, wait_until
from tests.services.usage import cpu_seconds, resident_megabytes
from tests.services.web import answers, get
from tests.support import command

IN_FLIGHT = 100_000
GROUPS, GROUP_SIZE = 32, 8
SOURCES = ("math", "code", "search", "swe")
STOP_REASONS = {"completed": 88, "length": 6, "max_turns": 4, "env_error": 2}
PARTITIONS = 6
STEP_SECONDS = 60
SCRAPE_SECONDS = 15
PATIENCE = 3600
MIB = 2**20
_SAMPLES_TOTAL = re.compile(rb"^rolloutwatch_samples_total\{.*\} (\S+)$", re.MULTILINE)


def simulated_step(step: int) -> Batch:
    chance, samples = random.Random(step), []
    for group in range(GROUPS):
        for member in range(GROUP_SIZE):
            [reason] = chance.choices(list(STOP_REASONS), list(STOP_REASONS.values()))
            turns = min(1 + round(chance.lognormvariate(1.8, 0.6)), 40)
            sample = Sample(
                step=step,
                source=SOURCES[group % len(SOURCES)],
                id=f"{chance.getrandbits(128):032x}",
                group=f"prompt-{step}-{group}",
                reward=float(reason == "completed" and chance.random() < 0.5),
                stop_reason=reason,
                error="TimeoutError: the simulated sandbox did not answer" if reason == "env_error" else None,
                turns=turns,
                response_tokens=round(turns * chance.lognormvariate(5.8, 0.4)),
                duration=turns * chance.lognormvariate(1.5, 0.4),
                tool_calls=turns - 1,
                tool_errors=0,
                extras={name: chance.random() for name in ("format", "style", "tests", "judge")},
                worker=f"worker-{member}",
            )
            samples.append(sample)
    [batch] = batches_of(samples, "template", producer="sizing")
    return replace(batch, sequence=step * len(samples))


def send(link: KafkaLink, batch: Batch, runs: list[str]) -> None:
    link.send([(run, encode_batch(replace(batch, run=run))) for run in runs], PARTITIONS)


def peak_mib(pid: int) -> int:
    return int(resident_megabytes(pid, peak=True))


def topic_bytes(kafka: LocalKafka, topic: str) -> int:
    return sum(segment.stat().st_size for segment in kafka.directory.glob(f"data/{topic}-*/*.log"))


def hold_rollouts(environment: dict[str, str], runs: list[str], step: int, held: Event) -> None:
    os.environ.update(environment)
    for number in range(IN_FLIGHT):
        rw.rollout(run=runs[number % len(runs)], step=step, id=number, source=SOURCES[0]).start()
        if number % 5000 == 0:
            rw.flush(60)
    held.set()
    time.sleep(PATIENCE)


@contextmanager
def rollouts_in_flight(deployment: Deployment, runs: list[str], step: int) -> Iterator[int]:
    """Yields the id of the process that holds them."""
    context = multiprocessing.get_context("spawn")
    held = context.Event()
    client = context.Process(target=hold_rollouts, args=(deployment.env, runs, step, held), daemon=True)
    client.start()
    try:
        if not held.wait(600):
            raise TimeoutError("the client did not start its rollouts")
        yield client.pid
    finally:
        client.kill()
        client.join()


def wait_for(condition: Callable[[], object], what: str) -> None:
    """Asks rarely, so that asking is no load of its own."""
    wait_until(lambda: time.sleep(2) or condition(), PATIENCE, what)


def is_idle(process: Process) -> bool:
    before = cpu_seconds(process.pid)
    time.sleep(6)
    return cpu_seconds(process.pid) - before < 3


def wait_until_counted(deployment: Deployment, *flags: str) -> None:
    """`doctor`'s probe passes through every partition, behind all that was sent before it."""
    result = command("doctor", "--timeout", PATIENCE, *flags, env=deployment.env, timeout=2 * PATIENCE)
    if result.returncode:
        raise RuntimeError(result.stdout)


def scrape(exporter: Exporter) -> bytes:
    with closing(HTTPConnection(exporter.address, timeout=PATIENCE)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def samples_exported(exporter: Exporter) -> float:
    """Without parsing the other series, which would take seconds in a large fleet."""
    return sum(map(float, _SAMPLES_TOTAL.findall(scrape(exporter))))


def measure(kafka: LocalKafka, directory: Path, run_count: int, steps: int) -> dict[str, float]:
    runs = [f"simulated-{number:04}" for number in range(run_count)]
    connection = Connection(kafka.address, f"sizing-{run_count}x{steps}", {})
    samples = run_count * steps * GROUPS * GROUP_SIZE
    result: dict[str, float] = {"runs": run_count, "steps in each": steps, "samples": samples}
    with Deployment(directory, kafka.address, connection.prefix) as deployment:
        worker = deployment.worker(partitions=PARTITIONS, session_timeout=30).ready()
        with closing(KafkaLink(connection, 30, 120)) as link:
            for step in range(steps - 1):
                send(link, simulated_step(step), runs)
            wait_until_counted(deployment)
            result["backlog: samples a CPU second"] = round(samples * (steps - 1) / steps / cpu_seconds(worker.pid))

            exporter = deployment.exporter()
            wait_for(lambda: answers(f"{exporter.url}/readyz"), "the exporter to catch up")
            result["exporter: CPU seconds until ready"] = round(cpu_seconds(exporter.pid), 1)
            wait_for(lambda: is_idle(exporter), "the rows and the older steps")
            result["exporter: CPU seconds until idle"] = round(cpu_seconds(exporter.pid))
            with rollouts_in_flight(deployment, runs, steps - 1) as client:
                result |= steady_cores(link, simulated_step(steps - 1), runs, worker, exporter)
                wait_until_counted(deployment, "--url", exporter.url)
                wait_for(lambda: samples_exported(exporter) >= samples, "the last step")
                result |= scrape_cost(exporter, samples)
                result["client: peak MiB"] = peak_mib(client)
        result["stream: peak MiB"] = peak_mib(worker.pid)
        result["exporter: peak MiB"] = peak_mib(exporter.pid)
    result["samples topic: bytes a sample"] = round(topic_bytes(kafka, connection.samples) / samples)
    result["state topic: MiB"] = round(topic_bytes(kafka, connection.state) / MIB)
    if closed := run_count * max(steps - FoldConfig().open_steps, 0):
        result["steps topic: bytes a closed step"] = round(topic_bytes(kafka, connection.steps) / closed)
    return result


def steady_cores(
    link: KafkaLink, step: Batch, runs: list[str], worker: Process, exporter: Exporter
) -> dict[str, float]:
    """Every run finishes one step, at its own moment in a minute, with heartbeats and scrapes going on."""
    began, before = time.monotonic(), (cpu_seconds(worker.pid), cpu_seconds(exporter.pid))

    def timed_scrape() -> float:
        asked = time.monotonic()
        get(f"{exporter.url}/metrics", {"Accept-Encoding": "gzip"})
        return time.monotonic() - asked

    with ThreadPoolExecutor(1) as prometheus:
        scrapes = []
        for second in range(STEP_SECONDS):
            if second % SCRAPE_SECONDS == 0:
                scrapes.append(prometheus.submit(timed_scrape))
            send(link, step, runs[second::STEP_SECONDS])
            time.sleep(max(began + second + 1 - time.monotonic(), 0))
    elapsed = time.monotonic() - began
    return {
        "slowest scrape: seconds": round(max(pending.result() for pending in scrapes), 2),
        "stream: cores": round((cpu_seconds(worker.pid) - before[0]) / elapsed, 2),
        "exporter: cores": round((cpu_seconds(exporter.pid) - before[1]) / elapsed, 2),
    }


def scrape_cost(exporter: Exporter, samples: int) -> dict[str, float]:
    before = cpu_seconds(exporter.pid)
    text = scrape(exporter)
    spent, parsed = cpu_seconds(exporter.pid) - before, Scrape(text.decode())
    counted = parsed.sum("samples_total"), parsed.sum("rollouts_in_flight")
    if counted != (samples, IN_FLIGHT):
        raise RuntimeError(f"sent {samples} samples with {IN_FLIGHT} in flight, but the exporter has {counted}")
    return {
        "series": len(parsed.samples),
        "series with a step label": sum("step" in sample.labels for sample in parsed.samples),
        "scrape: MiB": round(len(text) / MIB, 1),
        "scrape: MiB gzipped": round(len(gzip.compress(text, 1)) / MIB, 2),
        "scrape: CPU seconds": round(spent, 2),
    }


def fleet(text: str) -> tuple[int, int]:
    runs, steps = text.split("x")
    return int(runs), int(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fleets", nargs="*", type=fleet, default=[(10, 40), (100, 40), (100, 400), (1000, 40)])
    for runs, steps in parser.parse_args().fleets:
        with TemporaryDirectory() as scratch, LocalKafka(Path(scratch, "kafka"), quick_start=False) as kafka:
            print(json.dumps(measure(kafka, Path(scratch), runs, steps), indent=2), flush=True)


if __name__ == "__main__":
    main()
