"""How soon the numbers are right."""

import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.costs import loads
from benchmarks.costs.samples import simulated
from benchmarks.sizing import samples_exported
from tests.services.usage import resident_megabytes


def emit_to_metrics(bench):
    """From emit to /metrics at 10,000 samples a second, for 20 s, scraped ten times a second"""
    p50, p99 = [], []
    with bench.deployment() as deployment, ThreadPoolExecutor() as pool:
        worker = deployment.worker(partitions=6, session_timeout=10).ready()
        exporter = deployment.exporter().ready()
        for _ in range(bench.rounds):
            before, seen = samples_exported(exporter), []
            emitting = pool.submit(bench.run, "workers.steady", "rolloutwatch", 10_000, 20, env=deployment.env)
            while not emitting.done() or seen[-1][0] < emitting.result()["samples"]:
                seen.append((samples_exported(exporter) - before, time.time()))
                time.sleep(0.1)
            sent = emitting.result()
            assert seen[-1][0] == sent["samples"]
            delays = [
                seen[bisect_left(seen, (1 + tick * sent["each_tick"],))][1] - emitted
                for tick, emitted in enumerate(sent["ticks"], 1)
            ]
            p50.append(np.percentile(delays, 50))
            p99.append(np.percentile(delays, 99))
        memory = [resident_megabytes(process.pid, peak=True) for process in (worker, exporter)]
    bench.figure("p50", p50, "s")
    bench.target("p99 from emit to /metrics is under 3 s", bench.figure("p99", p99, "s") < 3)
    bench.figure("peak memory of the stream worker", memory[:1], "MB")
    bench.figure("peak memory of the exporter", memory[1:], "MB")
    bench.target("each server is under 300 MB", max(memory) < 300)


def recovery(bench):
    """From SIGKILL of one of two workers until all that was sent since is counted, with 100 live runs"""
    runs, seconds = 100, []
    history, second = (
        loads.batches(simulated(runs * 32 * 256, runs, 256), 256),
        loads.batches(simulated(runs * 8, runs), 8),
    )
    with bench.deployment() as deployment:
        topic = f"{deployment.prefix}.samples"
        workers = [deployment.worker(partitions=6, session_timeout=10).ready()]
        exporter, sent = deployment.exporter().ready(), runs * 32 * 256
        loads.send(bench, topic, loads.numbered(history))

        def keep_the_runs_live(done):
            nonlocal sent
            while not done():
                loads.send(bench, topic, loads.numbered(second))
                sent += runs * 8
                time.sleep(0.5)

        for _ in range(bench.rounds):
            workers.append(deployment.worker(partitions=6, session_timeout=10).ready())
            until = time.monotonic() + 20
            keep_the_runs_live(lambda until=until: time.monotonic() > until)
            workers.pop(0).kill()
            killed, at_the_kill = time.time(), sent

            def every_partition_is_back(killed=killed):
                partitions = exporter.json("/api/pipeline")["partitions"].values()
                return all(partition["committed_at"] > killed for partition in partitions)

            keep_the_runs_live(every_partition_is_back)
            loads.wait_until_counted(exporter, sent)
            assert sent > at_the_kill
            seconds.append(time.time() - killed)
    bench.target("recovery is under 30 s", bench.figure("with a session timeout of 10 s", seconds, "s") < 30)
