"""`report` on a large folder of dumps."""

import json
import math
import random
import shutil
import sys

from benchmarks.costs.bench import ENVIRONMENT, PEERS
from tests.support import COMMAND, run_program

_WORDS = ("the", "of", "so", "let", "x", "=", "42", "therefore", r"\frac{1}{2}", "answer", "check", "é", '"a"', "sum\n")
# A child's peak memory starts from its parent's, so a small process goes in between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
print(time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def write_dumps(folder, total_bytes, step_size=2048):
    """Simulated verl dumps, with about 4 kB of text in a row."""
    folder.mkdir()
    chance = random.Random(0)
    text = " ".join(chance.choices(_WORDS, k=200_000))

    def passage(length):
        start = chance.randrange(len(text) - length)
        return text[start : start + length]

    step = size = 0
    while size < total_bytes:
        step += 1
        rows = [
            {"input": passage(600), "output": passage(chance.randint(500, 5500)), "gts": "42", "step": step}
            | {"uid": f"prompt{n // 8}", "score": float(chance.random() < 0.3), "format": chance.random()}
            for n in range(step_size)
        ]
        size += (folder / f"{step}.jsonl").write_bytes(
            "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
        )


def measured(*command):
    """Its JSON output, its wall time and its peak memory in MB."""
    done = run_program(sys.executable, "-c", _MEASURE, *command, env=ENVIRONMENT, timeout=600)
    assert done.returncode == 0, done.stderr
    seconds, kilobytes = map(float, done.stderr.split()[-2:])
    return json.loads(done.stdout), seconds, kilobytes / 1024


def beside_pandas(bench):
    """Summarising 1 GB of verl dumps, from the page cache"""
    folder = bench.directory / "dumps"
    write_dumps(folder, 10**9)
    ours = [measured(COMMAND, "report", folder, "--json") for _ in range(bench.rounds)]
    theirs = [measured(PEERS.python, "-m", "benchmarks.costs.peers.pandas_report", folder) for _ in range(bench.rounds)]
    shutil.rmtree(folder)

    steps, expected = ours[0][0]["runs"][0]["steps"], theirs[0][0]
    assert len(steps) == len(expected)
    for step in steps:
        metrics, peer = step["metrics"], expected[str(step["step"])]
        assert (metrics["samples"], metrics["group/zero_variance/count"]) == (peer["samples"], peer["flat"])
        assert math.isclose(metrics["reward/mean"], peer["mean"])
    labels = {"rolloutwatch report": ours, "pandas read_json and groupby": theirs}
    seconds = [bench.figure(label, [run[1] for run in runs], "s") for label, runs in labels.items()]
    memory = [bench.figure(label, [run[2] for run in runs], "MB") for label, runs in labels.items()]
    bench.target(f"report is 3 times faster than pandas ({seconds[1] / seconds[0]:.1f})", seconds[1] >= 3 * seconds[0])
    bench.target(f"report takes a tenth of its memory (1/{memory[1] / memory[0]:.0f})", memory[1] >= 10 * memory[0])
