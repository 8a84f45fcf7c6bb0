"""Folds and judges a shape of load in one process, as the stream app and the exporter would, with no broker.

Usage: folding.py FILE_OF_RECORDS COMMITS
"""

import json
import os
import sys
import time
from pathlib import Path

import msgspec

from benchmarks.costs import loads
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.state.partition import Partition, Record
from rolloutwatch_core.state.settings import FoldConfig
from tests.services.usage import resident_megabytes


def fold(records, commits):
    monitor = Monitor(Config(fold=FoldConfig(close_grace_seconds=0)))
    partition = Partition(monitor.config.fold)
    for n in range(commits):
        partition.add_records(records[n * len(records) // commits : (n + 1) * len(records) // commits])
        partition.expire(loads.TIME)
        monitor.apply("0", [(key, value) for _, key, value in partition.take_changes()])
        reports = monitor.reports(loads.TIME)
    return sum(report.view.state.samples for report in reports)


def main(path, commits):
    records = [Record(n, loads.TIME, *pair) for n, pair in enumerate(msgspec.msgpack.decode(path.read_bytes()))]
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts afresh.
    began, memory = time.process_time(), resident_megabytes(os.getpid())
    samples = fold(records, commits)
    seconds, megabytes = time.process_time() - began, resident_megabytes(os.getpid(), peak=True) - memory
    print(json.dumps({"samples": samples, "seconds": seconds, "megabytes": megabytes}))


main(Path(sys.argv[1]), int(sys.argv[2]))
