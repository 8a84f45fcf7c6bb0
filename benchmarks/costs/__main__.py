import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks.costs import client, fold, growth, ingest, latency, neighbours, reporting, text, throughput
from benchmarks.costs.bench import Bench
from tests.services.kafka import LocalKafka

MEASURES = {
    "emit": client.emit_cost,
    "producer": client.producer_cpu,
    "slowdown": client.slowdown,
    "scanning": text.scanning,
    "search": text.search,
    "import": client.import_time,
    "fold": fold.alone,
    "stream": throughput.beside_peers,
    "sharing": throughput.sharing,
    "latency": latency.emit_to_metrics,
    "recovery": latency.recovery,
    "slow-runs": neighbours.slow_runs,
    "noise": neighbours.noise,
    "ingest": ingest.posting,
    "report": reporting.beside_peers,
    "swelling": reporting.swelling,
    "growth": growth.tenfold,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.costs")
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}; default: all")
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.measures) - MEASURES.keys():
    parser.error(f"unknown measures: {', '.join(unknown)}")

print(f"Simulated samples. {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.")
print(f"Medians of {arguments.rounds} rounds, with their ranges. Every contender's counts are checked.")
with tempfile.TemporaryDirectory(prefix="rolloutwatch-bench-") as directory:
    settings = {"group.min.session.timeout.ms": 6000}
    with LocalKafka(Path(directory, "kafka"), settings, quick_start=False) as broker:
        bench = Bench(Path(directory), broker.address, arguments.rounds)
        for name in arguments.measures or MEASURES:
            print(f"\n{MEASURES[name].__doc__.splitlines()[0]}", flush=True)
            MEASURES[name](bench)
print("\nMissed: " + "; ".join(bench.missed) if bench.missed else "\nEvery target is met.")
