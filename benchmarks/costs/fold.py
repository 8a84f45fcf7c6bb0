"""The fold's CPU time, beside the release's."""

import msgspec

from benchmarks.costs import loads
from benchmarks.costs.samples import simulated
from tests.release.checkout import LATEST, released_path
from tests.support import ROOT

# Samples, samples in a step, runs and commits.
_SHAPES = {
    "a backlog": (200_000, 512, 2, 4),
    "live, a quarter of a step in each commit": (40_000, 512, 2, 160),
    "a step for each sample": (10_000, 1, 1, 2),
}
_ADDED = {
    "tools": {name: {"calls": 3, "errors": 1, "seconds": 0.5} for name in ("bash", "edit", "search")},
    "tags": {"node": "n7", "image": "py311"},
}


def beside_the_release(bench):
    """CPU time of the fold for each sample, in one process with no broker"""
    release = {"PYTHONPATH": f"{released_path(LATEST)}:{ROOT}"}
    for label, (count, step_size, runs, commits) in _SHAPES.items():
        rows = list(simulated(count, runs, step_size))
        old = _records(bench, "old", rows)
        added = _records(bench, "added", [row | _ADDED | {"task": row["group"]} for row in rows])
        contenders = {
            "the release": (old, release, ()),
            "today": (old, None, ()),
            "today, keeping rows": (old, None, ("rows",)),
            "today, with a task, three tools and two tags": (added, None, ()),
        }
        costs = {name: [] for name in contenders}
        for _ in range(bench.rounds):  # In turn, so that the machine's load falls on all alike.
            for name, (path, env, flags) in contenders.items():
                result = bench.run("workers.fold_alone", path, commits, *flags, env=env)
                assert result["samples"] == count
                costs[name].append(1e6 * result["seconds"] / count)
        print(f"  {label}")
        for name, values in costs.items():
            bench.figure(f"  {name}", values, "µs")
        ratio = min(costs["today"]) / min(costs["the release"])  # Other work only ever adds time.
        bench.target(
            f"the fold costs at most 10% more than the release's ({ratio:.2f}, by the best rounds)", ratio <= 1.1
        )


def _records(bench, name, rows):
    path = bench.directory / name
    path.write_bytes(msgspec.msgpack.encode(list(loads.numbered(loads.batches(rows, 32, 26), 26))))
    return path
