"""Many runs on one pipeline: slow ones, and noisy ones beside a quiet one."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice

from msgspec.structs import replace

from benchmarks.costs import loads
from benchmarks.costs.bench import Bench
from benchmarks.costs.samples import simulated
from benchmarks.long_life import at_step, broken_step
from benchmarks.sizing import PARTITIONS, simulated_step
from rolloutwatch.transport.kafka_link import KafkaLink
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.formats.batch import Batch, encode_batch
from tests.services.process import wait_until
from tests.services.usage import cpu_seconds
from tests.services.web import get

_RUNS, _RATE, _TICKS = 200, 200, 20
_WARM_SECONDS, _ROUND_SECONDS = 10, 20


def slow_runs(bench: Bench) -> None:
    """200 live runs that send 200 samples a second in all, each in a record of its own"""
    count = _RATE * (_WARM_SECONDS + bench.rounds * _ROUND_SECONDS)
    made = (replace(one, sequence=n // _RUNS) for n, one in enumerate(loads.batches(simulated(count, _RUNS, 32), 1)))
    records = ((batch.run, encode_batch(replace(batch, producer="slow"))) for batch in made)
    with bench.deployment() as site, closing(KafkaLink(Connection(bench.brokers, site.prefix, {}), 30)) as link:
        processes = (
            site.worker(partitions=PARTITIONS, session_timeout=10).ready(),
            (exporter := site.exporter().ready()),
        )

        def cores(seconds: int) -> list[float]:
            began, before = time.monotonic(), [cpu_seconds(process.pid) for process in processes]
            for tick in range(1, seconds * _TICKS + 1):
                link.send(islice(records, _RATE // _TICKS), PARTITIONS)
                time.sleep(max(began + tick / _TICKS - time.monotonic(), 0))
            return [(cpu_seconds(one.pid) - at) / seconds for one, at in zip(processes, before, strict=True)]

        cores(_WARM_SECONDS)
        rounds = [cores(_ROUND_SECONDS) for _ in range(bench.rounds)]
        loads.wait_until_counted(exporter, count)
    stream = bench.figure("the stream worker", [one[0] for one in rounds], "cores")
    bench.figure("the exporter", [one[1] for one in rounds], "cores")
    bench.target("a stream worker takes at most 0.1 of a core", stream <= 0.1)


def _new_names() -> Iterator[Batch]:
    [one] = loads.batches(simulated(1), 1)
    return (replace(one, run=f"job-{number}") for number in range(3000))


def _large_steps() -> Iterator[Batch]:
    step = loads.batches(simulated(16_384, step_size=16_384), 512)
    return (at_step(batch, number) for number in range(184) for batch in step)


def noise(bench: Bench) -> None:
    """From a broken step of a quiet run to its alert in /metrics, behind a neighbour's backlog in its partition"""
    for label, backlog, most in ("3,000 new run names", _new_names, 5), ("3 million samples", _large_steps, 15):
        seconds = bench.figure(label, [_until_alert(bench, list(backlog())) for _ in range(bench.rounds)], "s")
        bench.target(f"within {most} s beside {label}", seconds <= most)


def _until_alert(bench: Bench, backlog: list[Batch]) -> float:
    """The worker is paused while all is sent, so the clock starts with the whole backlog still to count."""
    healthy, broken = [replace(simulated_step(step), run="quiet") for step in range(10)], broken_step("quiet", 10)
    with bench.deployment() as site:
        worker, exporter = site.worker(partitions=1, session_timeout=120).ready(), site.exporter().ready()
        loads.send(bench, f"{site.prefix}.samples", loads.numbered(healthy))
        loads.wait_until_counted(exporter, sum(len(batch.ids) for batch in healthy))
        records = list(loads.numbered(chain(backlog, broken)))
        worker.signal(signal.SIGSTOP)
        loads.send(bench, f"{site.prefix}.samples", records)
        worker.signal(signal.SIGCONT)
        began, alert = time.monotonic(), b'rolloutwatch_finding{check="reward_missing",run="quiet"'
        wait_until(lambda: time.sleep(0.5) or alert in get(f"{exporter.url}/metrics"), 300, "the alert")
        seconds = time.monotonic() - began
        loads.wait_until_counted(exporter, sum(len(batch.ids) for batch in chain(healthy, backlog, broken)))
    return seconds
