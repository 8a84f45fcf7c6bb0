"""`report` on a large folder of dumps, and on small files that swell."""

import json
import math
import random
import shutil
import sys
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.costs.bench import ENVIRONMENT, PEERS
from rolloutwatch_core.formats.compression import zstd
from tests.support import COMMAND, run_program, write_jsonl

_WORDS = ("the", "of", "so", "let", "x", "=", "42", "therefore", r"\frac{1}{2}", "answer", "check", "é", '"a"', "sum\n")
# A child's peak memory starts from its parent's, so a small process goes in between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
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


class Measured(NamedTuple):
    output: dict
    seconds: float
    cpu_seconds: float
    """Of all its processes."""
    megabytes: float
    """The peak of its largest process."""


def measured(*command):
    done = run_program(sys.executable, "-c", _MEASURE, *command, env=ENVIRONMENT, timeout=600)
    assert done.returncode == 0, done.stderr
    seconds, cpu_seconds, kilobytes = map(float, done.stderr.split()[-3:])
    return Measured(json.loads(done.stdout), seconds, cpu_seconds, kilobytes / 1024)


def beside_peers(bench, total_bytes=10**9):
    """Summarising 1 GB of verl dumps, from the page cache. Start-up is the same command on 8 rows"""
    folder, tiny = bench.directory / "dumps", bench.directory / "tiny"
    write_dumps(folder, total_bytes)
    write_dumps(tiny, 1, step_size=8)
    commands = {
        "report, without scanners": ("env", "ROLLOUTWATCH_SCAN=0", COMMAND, "report", "--json"),
        "DuckDB read_json and GROUP BY": (sys.executable, "-m", "benchmarks.costs.peers.duckdb_report"),
        "pandas read_json and groupby": (PEERS.python, "-m", "benchmarks.costs.peers.pandas_report"),
        "report, with its scanners": (COMMAND, "report", "--json"),
    }
    runs = {label: [] for label in commands}
    for _ in range(bench.rounds):
        for label, command in commands.items():
            runs[label].append((measured(*command, folder), measured(*command, tiny)))
    shutil.rmtree(folder)

    ours, *peers, scanned = (rounds[0][0].output for rounds in runs.values())
    for peer in peers:
        _compare(ours["runs"][0]["steps"], peer)
        _compare(scanned["runs"][0]["steps"], peer)
    cpu, memory = [], []
    for label, rounds in runs.items():
        bench.figure(label, [whole.seconds for whole, _ in rounds], "s")
        cpu.append(bench.figure("  CPU, net of start-up", [a.cpu_seconds - b.cpu_seconds for a, b in rounds], "s"))
        bench.figure("  CPU of start-up", [start.cpu_seconds for _, start in rounds], "s")
        memory.append(bench.figure("  memory of the largest process", [whole.megabytes for whole, _ in rounds], "MB"))
    bench.target(
        f"without scanners, report takes at most 1.5 times DuckDB's CPU ({cpu[0] / cpu[1]:.2f})", cpu[0] <= 1.5 * cpu[1]
    )
    bench.target("each of its processes stays under 300 MB", memory[0] < 300)


def _compare(steps, expected):
    assert len(steps) == len(expected)
    for step in steps:
        metrics, peer = step["metrics"], expected[str(step["step"])]
        assert (metrics["samples"], metrics["group/zero_variance/count"]) == (peer["samples"], peer["flat"])
        assert math.isclose(metrics["reward/mean"], peer["mean"])


def _packed(path, head, part, count):
    with zstd.open(path, "wb") as file:
        for data in head, *[part] * count:
            file.write(data)


def _parquet(path, column):
    options = {"compression": "zstd", "store_schema": False, "write_statistics": False}
    pq.write_table(pa.table({"reward": [1.0], "x": column}), path, **options)


_ROW = b'{"step":1,"reward":1}\n'
_SWELLING = {
    "list.parquet": lambda path: _parquet(path, pa.ListArray.from_arrays([0, 10**8], np.zeros(10**8, "f4"))),
    "cell.parquet": lambda path: _parquet(path, ["a" * 400 * 2**20]),
    "wide.csv.zst": lambda path: _packed(path, b"step,reward\n1,1\n", b"ab," * 2**20, 20),
    "cell.csv.zst": lambda path: _packed(path, b'step,reward,error\n1,1,"', (b"a" * 1023 + b"\n") * 2**14, 64),
    "rows.csv.zst": lambda path: _packed(path, b"step,reward\n", b"1,1\n" * 2**22, 64),
    "rows.jsonl.zst": lambda path: _packed(path, b"", _ROW * 2**20, 32),
    "bad-lines.jsonl.zst": lambda path: _packed(path, _ROW * 30, b"x\n" * 2**23, 16),
    "spaces.json.zst": lambda path: _packed(path, b"[" + _ROW + b",", b" " * 2**24, 128),
}


def swelling(bench):
    """Refusing a small file that unpacks to a huge one, beside a good run. Start-up is included"""
    worst = []
    for name, write in _SWELLING.items():
        folder = write_jsonl(bench.directory / f"swelling-{name}/z.jsonl", [{"run": "good", "reward": 1}] * 8).parent
        write(folder / name)
        worst.append(run := measured(COMMAND, "report", "--json", folder))
        assert [one["samples"] for one in run.output["runs"] if one["run"] == "good"] == [8]
        assert run.output["rejected"][0]["line"] is None
        bench.figure(f"{name}, {(folder / name).stat().st_size:,} bytes: CPU", [run.cpu_seconds], "s")
        bench.figure("  memory", [run.megabytes], "MB")
    bench.target(
        "each within 10 CPU seconds and 700 MiB", all(a.cpu_seconds <= 10 and a.megabytes <= 700 for a in worst)
    )
