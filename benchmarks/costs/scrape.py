"""A scrape of an exporter that holds a long history."""

import time

import msgspec

from benchmarks.costs import loads
from benchmarks.costs.samples import simulated
from tests.services.process import wait_until
from tests.services.usage import resident_megabytes
from tests.services.web import answers, get

RUNS, STEPS, STEP_SIZE = 200, 1000, 32
_CLOSE_AT_ONCE = "[fold]\nclose_grace_seconds = 0\n"


def scrape(bench):
    """A scrape with 200 live runs of 1,000 steps, of 32 samples from four sources, checks included"""
    steps = loads.batches(simulated((STEPS + 5 * bench.rounds) * STEP_SIZE, step_size=STEP_SIZE), STEP_SIZE)

    with bench.deployment(config=_CLOSE_AT_ONCE) as deployment:
        deployment.worker(partitions=6, session_timeout=10).ready()
        exporter = deployment.exporter().ready()

        def advance(start, end):
            made = [
                msgspec.structs.replace(batch, run=f"run-{run}") for run in range(RUNS) for batch in steps[start:end]
            ]
            loads.send(bench, f"{deployment.prefix}.samples", loads.numbered(made))
            wait_until(lambda: _has_no_lag(exporter), 600, "the stream app")

        def series():
            text = get(f"{exporter.url}/metrics")
            return sum(not line.startswith(b"#") for line in text.splitlines())

        advance(0, 100)
        early = series()
        advance(100, STEPS)
        exporter.kill()
        began, exporter = time.monotonic(), deployment.exporter()
        wait_until(lambda: answers(f"{exporter.url}/readyz"), 900, "the exporter")
        start_up, late, seconds = time.monotonic() - began, series(), []
        for step in range(STEPS, len(steps)):
            advance(step, step + 1)
            began = time.monotonic()
            get(f"{exporter.url}/metrics", {"Accept-Encoding": "gzip"})
            seconds.append(time.monotonic() - began)
        loads.wait_until_counted(exporter, RUNS * len(steps) * STEP_SIZE)
        memory = resident_megabytes(exporter.pid, peak=True)
    took = bench.figure("a scrape after a new step in every run", seconds, "s")
    bench.figure("peak memory of the exporter", [memory], "MB")
    bench.figure("a new exporter, until it is ready", [start_up], "s")
    bench.figure("series at 100 steps", [early], "")
    bench.figure("series at 1,000 steps", [late], "")
    bench.target("a scrape is under 1 s and 1 GB", took < 1 and memory < 1000)
    bench.target("series do not grow with steps", late < 1.05 * early)


def _has_no_lag(exporter):
    """The exporter learns where the topic ends every two seconds, so it is asked twice."""
    for pause in 2.5, 0:
        partitions = exporter.json("/api/pipeline")["partitions"].values()
        if any(partition["offset"] != partition["end"] for partition in partitions):
            return False
        time.sleep(pause)
    return True
