"""The fold's CPU time."""

import msgspec

from benchmarks.costs import loads
from benchmarks.costs.samples import simulated

# Samples, samples in a step, runs and commits.
_SHAPES = {
    "a backlog": (200_000, 512, 2, 4),
    "live, a quarter of a step in each commit": (40_000, 512, 2, 160),
    "a step for each sample": (10_000, 1, 1, 2),
}


def alone(bench):
    """CPU time of the fold for each sample, with its row, in one process with no broker"""
    for label, (count, step_size, runs, commits) in _SHAPES.items():
        path = _records(bench, list(simulated(count, runs, step_size)))
        results = [bench.run("workers.fold_alone", path, commits) for _ in range(bench.rounds)]
        assert {result["samples"] for result in results} == {count}
        bench.figure(label, [1e6 * result["seconds"] / count for result in results], "µs")


def _records(bench, rows):
    path = bench.directory / "records"
    path.write_bytes(msgspec.msgpack.encode(list(loads.numbered(loads.batches(rows, 32, 26), 26))))
    return path
