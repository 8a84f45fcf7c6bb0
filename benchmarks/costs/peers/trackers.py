"""Each returns a function that reports a sample, and one that finishes and says how many were recorded."""

import os
import sqlite3
from pathlib import Path


def _numbers(sample):
    return {key: sample[key] for key in ("reward", "turns", "response_tokens", "duration")} | sample["extras"]


def prometheus():
    from prometheus_client import REGISTRY, Counter, Histogram

    reasons = Counter("stop_reasons", "Rollouts by why they stopped.", ["run", "source", "reason"])
    turns = Histogram("turns", "Turns in a rollout.", ["run", "source"], buckets=(1, 2, 3, 5, 8, 12, 20, 30, 50))

    def report(s):
        reasons.labels(s["run"], s["source"], s["stop_reason"]).inc()
        turns.labels(s["run"], s["source"]).observe(s["turns"])

    def finish():
        samples = [sample for family in REGISTRY.collect() for sample in family.samples]
        return min(sum(s.value for s in samples if s.name == name) for name in ("stop_reasons_total", "turns_count"))

    return report, finish


def opentelemetry():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("rollouts")

    def report(s):
        tracer.start_span("rollout", attributes={key: value for key, value in s.items() if key != "extras"}).end()

    def finish():
        provider.force_flush()
        return len(exporter.get_finished_spans())

    return report, finish


def trackio():
    folder = Path(f"trackio-{os.getpid()}").absolute()
    os.environ["TRACKIO_DIR"] = str(folder)
    import trackio

    trackio.init(project="bench", embed=False)

    def finish():
        trackio.finish()
        return sqlite3.connect(folder / "bench.db").execute("select count(*) from metrics").fetchone()[0]

    return lambda s: trackio.log(_numbers(s)), finish


def wandb():
    import wandb

    run = wandb.init(mode="offline", settings=wandb.Settings(x_disable_stats=True, x_disable_meta=True, silent=True))

    def finish():
        logged = run.step
        run.finish()
        return logged

    return lambda s: run.log(_numbers(s)), finish
