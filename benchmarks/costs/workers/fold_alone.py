"""Folds records as a stream worker does, with no broker and no checks.

Usage: fold_alone.py FILE_OF_RECORDS COMMITS
"""

import json
import sys
import time
from pathlib import Path

import msgspec

from rolloutwatch_core.formats.batch import encode_batch
from rolloutwatch_core.state.partition import Partition, Record
from rolloutwatch_core.state.records import decode_value
from rolloutwatch_core.state.settings import FoldConfig

TIME = 1_700_000_000


def fold(records, commits):
    partition = Partition(FoldConfig(close_grace_seconds=0), keeps_rows=True)
    partition.expire(TIME)
    runs = {}
    for n in range(commits):
        partition.add_records(records[n * len(records) // commits : (n + 1) * len(records) // commits])
        partition.expire(TIME)
        runs |= {key: value for _, key, value in partition.take_changes() if key.kind == "run"}
        for batch in partition.take_rows():
            encode_batch(batch)
    return sum(decode_value("run", value).samples for value in runs.values())


def main(path, commits):
    records = [Record(n, TIME, *pair) for n, pair in enumerate(msgspec.msgpack.decode(path.read_bytes()))]
    began = time.process_time()
    samples = fold(records, commits)
    print(json.dumps({"samples": samples, "seconds": time.process_time() - began}))


main(Path(sys.argv[1]), int(sys.argv[2]))
