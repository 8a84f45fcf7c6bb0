"""A simulated run of any size, built from arrays and written as a local log."""

import numpy as np

from rolloutwatch.transport import local_log
from rolloutwatch_core.aggregate.columns import Columns, Entries, Label
from rolloutwatch_core.aggregate.repacking import repack
from rolloutwatch_core.formats.batch import LABELS, encode_batch
from rolloutwatch_core.schema import limits

RUN = "large"
STEP_SIZE, GROUP_SIZE = 2048, 8
TOOLS = ("bash", "edit", "search", "python", "browse", "submit")


def _label(pattern, numbers):
    values, codes = np.unique(numbers, return_inverse=True)
    return Label([pattern.format(value) for value in values.tolist()], codes)


def _entries(names, numbers, sent=None, texts=()):
    """`numbers` has a row for each sample, a column for each name, and then each entry's numbers."""
    rows, codes = np.nonzero(np.ones(numbers.shape[:2]) if sent is None else sent)
    return Entries(rows, Label(list(names), codes), numbers[rows, codes], texts)


def step_columns(rng, step, steps, tasks):
    """Tasks are learned as the steps go by. In the last tenth of them, node n7 fails most of its rollouts."""
    n, ones = STEP_SIZE, np.ones(STEP_SIZE)
    group = np.arange(n) // GROUP_SIZE
    task, node = rng.integers(tasks, size=n // GROUP_SIZE)[group], rng.integers(16, size=n)
    failed = rng.random(n) < np.where((node == 7) & (step >= 0.9 * steps), 0.95, 0.01)
    solved = rng.random(n) < (task % 10 - 3) / 5 + 0.6 * step / steps
    calls = rng.poisson(np.linspace(2, 0.2, len(TOOLS)), (n, len(TOOLS))).astype(float)
    errors = rng.binomial(calls.astype(int), 0.02).astype(float)
    seconds, tokens = (calls * rng.exponential(1, calls.shape)).round(3), rng.integers(200, 4000, n).astype(float)
    parts = np.stack([tokens / 50, seconds.sum(1), rng.exponential(1, n).round(3)], 1)
    labels = dict.fromkeys(LABELS, Label([""], np.zeros(n, int))) | {
        "split": Label(["train"], np.zeros(n, int)),
        "source": _label("source{}", task % 4),
        "group": _label("{}", group),
        "worker": _label("worker{}", rng.integers(32, size=n)),
        "stop_reason": Label(["completed", "error"], failed.astype(int)),
        "error_type": Label(["", "RuntimeError"], failed.astype(int)),
    }
    values = {
        "step": np.full(n, step),
        "reward": np.where(failed, np.nan, solved - tokens / 1e5),
        "duration": parts.sum(1),
        "staleness": ones * np.nan,
        "turns": calls.sum(1) + 1,
        "prompt_tokens": 300.0 + task % 500,
        "response_tokens": tokens,
        "tool_calls": calls.sum(1),
        "tool_errors": errors.sum(1),
        **{
            name: ones * value for name, value in (("deferred", 0), ("dropped", -1), ("repetitive", -1), ("invalid", 0))
        },
        "fingerprint": rng.integers(2**32, size=n),
    }
    tags = [text for on, of in zip(node.tolist(), task.tolist(), strict=True) for text in (f"n{on}", f"image{of % 7}")]
    entries = {
        "extras": _entries(("correct", "brevity"), np.stack([solved, -tokens / 1e5], 1)[:, :, None]),
        "task": _entries([""], np.empty((n, 1, 0)), texts=[f"task-{number}" for number in task.tolist()]),
        "tools": _entries(TOOLS, np.stack([calls, errors, seconds], 2), calls > 0),
        "tags": _entries(("node", "image"), np.empty((n, 2, 0)), texts=tags),
        "timings": _entries(("generate", "tools", "grade"), parts[:, :, None]),
    }
    messages = [f"RuntimeError: sandbox {rng.integers(2**40):x} exited with 137" if bad else "" for bad in failed]
    return Columns(values, labels, [f"{step}-{row}" for row in range(n)], messages, entries)


def write_log(folder, steps, tasks, now):
    rng = np.random.default_rng(0)
    for step in range(steps):
        times = np.full(STEP_SIZE, now - 30.0 * (steps - step))
        batches = repack(RUN, step_columns(rng, step, steps, tasks), times, range(STEP_SIZE), limits.MAX_PACKED_BYTES)
        local_log.append(folder / f"large{local_log.SUFFIX}", map(encode_batch, batches), 0o600)
