"""How time and memory grow."""

import msgspec

from benchmarks.costs import loads
from benchmarks.costs.samples import simulated

# Samples in a step, steps, runs and producers: the usual size, and one of them tenfold.
_SHAPES = {
    "samples a step, 819 to 8,192": ((819, 30, 2, 26), (8192, 30, 2, 26)),
    "steps, 100 to 1,000": ((256, 100, 2, 26), (256, 1000, 2, 26)),
    "runs, 2 to 20": ((256, 60, 2, 26), (256, 60, 20, 26)),
    "producers, 26 to 256, each sending as much": ((26 * 32, 50, 1, 26), (256 * 32, 50, 1, 256)),
}
_NOISE = 1.15


def tenfold(bench):
    """Growth of the fold, the merge and the checks for ten times the work, with a commit at each step"""
    for label, shapes in _SHAPES.items():
        pairs = list(zip(*(_folded(bench, *shape) for shape in shapes), strict=True))
        time = bench.figure(f"{label}: time", [big["seconds"] / small["seconds"] for small, big in pairs], "times")
        memory = bench.figure(
            f"{label}: memory", [big["megabytes"] / small["megabytes"] for small, big in pairs], "times"
        )
        bench.target(f"{label}: no faster than the work, within 15%", max(time, memory) <= 10 * _NOISE)


def _folded(bench, step_size, steps, runs, producers):
    count, path = step_size * steps * runs, bench.directory / "records"
    made = loads.batches(simulated(count, runs, step_size), 32, producers)
    path.write_bytes(msgspec.msgpack.encode(list(loads.numbered(made, producers))))
    results = [bench.run("workers.folding", path, steps) for _ in range(bench.rounds)]
    assert {result["samples"] for result in results} == {count}
    return results
