"""What a sender over HTTP waits for."""

import json
import time
from itertools import islice

from benchmarks.costs import loads
from benchmarks.costs.bench import Bench
from benchmarks.costs.samples import simulated
from rolloutwatch_core.schema import limits
from tests.deployment import Deployment, Exporter

_REQUESTS, _LINES = 100, 64


def posting(bench: Bench) -> None:
    """POST /api/ingest with 64 JSON lines, until the answer that they are durable"""
    for label, site in ("the local log", Deployment(bench.directory / "ingest")), ("Kafka", bench.deployment()):
        with site:
            if site.brokers:
                site.worker(session_timeout=10).ready()
            exporter, rows = site.exporter("--ingest").ready(), simulated(_REQUESTS * _LINES)
            bodies = ["\n".join(map(json.dumps, islice(rows, _LINES))).encode() for _ in range(_REQUESTS)]
            bench.figure(f"to {label}", [_milliseconds(exporter, body, 200) for body in bodies], "ms")
            loads.wait_until_counted(exporter, _REQUESTS * _LINES)
            too_many = b"{}\n" * (limits.MAX_INGEST_BYTES // 3)
            bench.figure("  refusing 8 MiB of tiny lines", [_milliseconds(exporter, too_many, 413)], "ms")


def _milliseconds(exporter: Exporter, body: bytes, status: int) -> float:
    began = time.monotonic()
    assert exporter.ingest(body)[0] == status
    return 1000 * (time.monotonic() - began)
