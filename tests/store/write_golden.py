"""Writes a release's golden stores: `python -m tests.store.write_golden tests/store/stores-RELEASE.tar.gz`.

The archive is a cache folder with two default stores. One is of files. The other is of Kafka, and its first steps
have expired.
"""

import os
import shutil
import sys
from pathlib import Path

from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport import local_log
from rolloutwatch_cli.storing import store_for
from rolloutwatch_core.config import Config
from tests.checks.runs import steps
from tests.core.folding import NOW, Lane, records_of
from tests.support import write_jsonl

ROOT = Path("/tmp/rolloutwatch-golden")
INPUTS = ROOT / "inputs"
BROKERS = "127.0.0.1:9092"
SAMPLES = [*steps(range(4), 8, reward=None), *steps(range(4, 48), 8)]


def write(archive):
    os.environ["ROLLOUTWATCH_CACHE_DIR"] = str(ROOT / "cache")
    write_jsonl(INPUTS / "dumped/a.jsonl", SAMPLES)
    local_log.append(INPUTS / "a.rwlog", records_of([*SAMPLES, {"event": "finish"}]), 0o600)
    with store_for(Config(), None, [INPUTS], Selection(), None, None, True) as store:
        FileFeed([INPUTS], store).poll()
        store.tend(60)
        with store.rows.reading("run", 60):  # Its rows are then in Parquet, and the other run's in the journal.
            pass
    with store_for(Config(), None, [], Selection(), BROKERS, None, True) as store:
        lane = Lane(store, open_steps=4, close_grace_seconds=0).send(SAMPLES[:160], NOW - 100 * 86_400)
        lane.send(SAMPLES[160:], NOW)
        store.tend(60)
        store.drop_history(NOW)
        store.commit()
    shutil.make_archive(archive.removesuffix(".tar.gz"), "gztar", ROOT / "cache")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    write(sys.argv[1])
