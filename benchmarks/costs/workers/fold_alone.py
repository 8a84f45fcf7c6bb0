"""Folds records as a stream worker does, with no broker and no checks. It runs on the release too.

Usage: fold_alone.py FILE_OF_RECORDS COMMITS [rows]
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


def fold(records, commits, keeps_rows):
    partition = Partition(FoldConfig(close_grace_seconds=0), keeps_rows=keeps_rows)
    partition.expire(TIME)
    runs = {}
    for n in range(commits):
        partition.add_records(records[n * len(records) // commits : (n + 1) * len(records) // commits])
        partition.expire(TIME)
        runs |= {key: value for _, key, value in partition.take_changes() if key.kind == "run"}
        for batch in partition.take_rows() if keeps_rows else ():
            encode_batch(batch)
    return sum(decode_value("run", value).samples for value in runs.values())


def main(path, commits, keeps_rows):
    records = [Record(n, TIME, *pair) for n, pair in enumerate(msgspec.msgpack.decode(path.read_bytes()))]
    began = time.process_time()
    samples = fold(records, commits, keeps_rows)
    print(json.dumps({"samples": samples, "seconds": time.process_time() - began}))


main(Path(sys.argv[1]), int(sys.argv[2]), "rows" in sys.argv[3:])
