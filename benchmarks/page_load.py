"""Measures how fast the page opens a long run, and a fleet's cost in memory. docs/performance.md holds the results.

    python -m benchmarks.page_load [--steps N]
    python -m benchmarks.page_load --fleet RUNS [--steps N]

The runs are simulated. Each visit is a new Chromium profile, timed from the request for the page until its charts are
painted. It exits with 1 if a warm visit takes 2 s, or a fleet 1 GB.
"""

import argparse
import json
import os
import random
import resource
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Browser

from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.schema.sample import parse_sample
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_exporters.page.history import History
from rolloutwatch_exporters.page.series import series_document
from tests.deployment import Deployment
from tests.page.browser import chromium
from tests.services.usage import cpu_seconds
from tests.services.web import answers, get
from tests.support import command, write_jsonl

TARGET_SECONDS = 2
TARGET_BYTES = 10**9
STEP_SIZE = 32
TYPICAL_TURNS = {"math": 2, "search": 6, "swe": 12}

# Resolves with the times, since the visit began, at which each thing was first on the screen.
_WATCH = """new Promise((resolve) => {
  const times = {};
  const look = () => {
    const painted = [...document.querySelectorAll("step-chart canvas")].at(-1)?.hasAttribute("width");
    const seen = {
      "first charts": painted,
      "every step": painted && !document.querySelector(".pending"),
      "findings": document.querySelector(".finding"),
    };
    for (const name in seen) if (seen[name]) times[name] ??= performance.now() / 1000;
    if (Object.keys(times).length === 3) resolve(times);
    else requestAnimationFrame(look);
  };
  look();
})"""


def simulated_samples(steps: int) -> Iterator[dict[str, Any]]:
    """The middle step has no rewards, so that there is a finding to wait for."""
    chance, sources = random.Random(0), list(TYPICAL_TURNS)
    for step in range(steps):
        for member in range(STEP_SIZE):
            source = sources[member // 4 % len(sources)]
            turns = max(round(TYPICAL_TURNS[source] * chance.lognormvariate(0, 0.5)), 1)
            yield {
                "run": "simulated",
                "step": step,
                "id": f"{step}-{member}",
                "group": member // 4,
                "source": source,
                "reward": None if step == steps // 2 else float(chance.random() < 0.5),
                "stop_reason": "length" if chance.random() < 0.06 else "completed",
                "turns": turns,
                "response_tokens": round(turns * chance.lognormvariate(5.8, 0.3)),
                "duration": round(turns * chance.lognormvariate(1.5, 0.3), 2),
                "extras": {"format": chance.random() < 0.9, "judge": round(chance.random(), 3)},
            }


def visit(browser: Browser, address: str) -> tuple[dict[str, float], float]:
    """When each thing appeared, and the CPU seconds of the tab, which a busy machine distorts far less."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(address, wait_until="commit", timeout=300_000)
        times, session = page.evaluate(_WATCH), context.new_cdp_session(page)
        session.send("Performance.enable")
        metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
        return times, metrics["ProcessTime"]


def visits(browser: Browser, name: str, address: str) -> float:
    appearances, cpu = zip(*(visit(browser, address) for _ in range(5)), strict=True)
    times = [max(one.values()) for one in appearances]
    print(
        f"{name}: median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f} s;",
        f"{statistics.median(cpu):.2f} s of the tab's CPU; load average {os.getloadavg()[0]:.1f}",
    )
    return statistics.median(times)


def measure_visits(steps: int) -> bool:
    with TemporaryDirectory() as directory, Deployment(Path(directory)) as deployment, chromium() as browser:
        samples = write_jsonl(Path(directory) / "samples.jsonl", simulated_samples(steps))
        for name in "From an empty store", "After a restart":
            exporter = deployment.exporter(samples)
            while exporter.alive and not answers(f"{exporter.url}/readyz"):
                time.sleep(0.05)
            address, before = f"{exporter.url}/#run=simulated", cpu_seconds(exporter.pid)
            times = ", ".join(f"{what} {seconds:.2f} s" for what, seconds in visit(browser, address)[0].items())
            spent = cpu_seconds(exporter.pid) - before
            print(f"{name}, ready at {before:.1f} CPU seconds: {times}; {spent:.1f} s of the server's CPU")
            while cpu_seconds(exporter.pid) - before > 0.3:  # Until it has read ahead, and saved that.
                before = cpu_seconds(exporter.pid)
                time.sleep(5)
            if name == "From an empty store":
                exporter.kill()
        for source in TYPICAL_TURNS:
            visit(browser, f"{address}&source={source}")
        warm = max(visits(browser, "Warm", address), visits(browser, "Warm, one source", f"{address}&source=swe"))

        series = f"{exporter.url}/api/page/series?run=simulated"
        mark = json.loads(get(series))["mark"]
        sizes = [len(get(url, {"Accept-Encoding": "gzip"})) / 1000 for url in (series, f"{series}&have={mark}")]
        print("Charts' data, compressed: {:.0f} kB at first, {:.1f} kB for each update".format(*sizes))
        exporter.kill()

        report = Path(directory) / "report.html"
        command("report", samples, "--html", report, timeout=900).check_returncode()
        visits(browser, f"Offline file of {report.stat().st_size / 1e6:.0f} MB", f"{report.as_uri()}#run=simulated")
    return warm < TARGET_SECONDS


def measure_fleet(runs: int, steps: int) -> bool:
    """One run's records go in under many names, and then every run is judged and its charts are read."""
    config, now = Config(), time.time()
    monitor, partition, history = Monitor(config), Partition(config.fold), History(config.stop_reasons)
    partition.add([Arrival(batch, now) for batch in batches_of(map(parse_sample, simulated_samples(steps)), "")])
    changes = partition.take_changes()
    for number in range(runs):
        monitor.apply("0", [(change.key._replace(run=f"simulated-{number}"), change.value) for change in changes])
    monitor.reports(now)
    before, began = peak_bytes(), time.process_time()
    for view in monitor.views():
        series_document(view, history, "train")
        history.trim()
    print(f"{runs} runs of {steps} steps: {before / 1e6:.0f} MB judged, {peak_bytes() / 1e6:.0f} MB with every chart")
    print(f"Reading a step for the charts: {(time.process_time() - began) / runs / steps * 1e6:.0f} µs of CPU")
    return peak_bytes() < TARGET_BYTES


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, help="Default: 10,000, or 1,000 in a fleet.")
    parser.add_argument("--fleet", type=int, metavar="RUNS")
    options = parser.parse_args()
    if options.fleet:
        return not measure_fleet(options.fleet, options.steps or 1000)
    return not measure_visits(options.steps or 10_000)


if __name__ == "__main__":
    sys.exit(main())
