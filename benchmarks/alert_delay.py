"""Measures the time from a spike of None rewards to its alert in Alertmanager. docs/performance.md holds the result.

    python -m benchmarks.alert_delay [--spikes N] [--interval SECONDS]

Simulated runs go through the real client, a broker, a stream worker, two exporters and Prometheus with the shipped
rules. The clock starts at the first `emit` of the broken step, and nothing is flushed. It exits with 1 on a miss.
"""

import argparse
import random
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.alerts.spike import STEP_SIZE, Watch, emit_steps, watching
from tests.deployment import PATIENCE
from tests.services.kafka import kafka_broker
from tests.services.process import wait_until

TARGET_SECONDS = 30
HEALTHY_STEPS = 5


def delay_of_spike(watch: Watch, run: str) -> float:
    wanted = {"alertname": "RolloutRewardMissing", "run": run, "severity": "critical"}.items()
    began = time.monotonic()
    emit_steps(run, [HEALTHY_STEPS], scored=False)
    wait_until(lambda: any(wanted <= one["labels"].items() for one in watch.alertmanager.alerts()), PATIENCE, run)
    return time.monotonic() - began


def measure(spikes: int, interval: int) -> list[float]:
    runs, delays = [f"simulated-{number}" for number in range(spikes)], []
    with (
        TemporaryDirectory() as folder,
        kafka_broker(Path(folder, "kafka")) as broker,
        watching(Path(folder), broker.address, "rolloutwatch", f"{interval}s") as watch,
    ):
        for run in runs:
            emit_steps(run, range(HEALTHY_STEPS))
        watch.wait_for_samples(spikes * HEALTHY_STEPS * STEP_SIZE)
        for run in runs:
            time.sleep(random.uniform(0, interval))  # Otherwise every spike would come just after an evaluation.
            delays.append(delay_of_spike(watch, run))
            print(f"{run}: {delays[-1]:.1f} s", flush=True)
    return delays


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spikes", type=int, default=20)
    parser.add_argument("--interval", type=int, default=5, help="seconds between scrapes, and between evaluations")
    options = parser.parse_args()
    delays = measure(options.spikes, options.interval)
    print(
        f"{len(delays)} spikes at a {options.interval} s scrape: least {min(delays):.1f} s, "
        f"median {statistics.median(delays):.1f} s, most {max(delays):.1f} s; the target is {TARGET_SECONDS} s"
    )
    return int(max(delays) > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
