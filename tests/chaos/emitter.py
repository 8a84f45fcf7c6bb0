"""A rollout worker that emits simulated samples until a file appears, then prints what it emitted.

Usage: emitter.py RUN STOP_FILE
"""

import itertools
import json
import random
import sys
import time
from collections import Counter
from pathlib import Path

import rolloutwatch as rw


def main(run, stop_file):
    chance, by_step, invalid = random.Random(run), Counter(), 0
    for tick in itertools.count():
        for _ in range(20):
            step = tick // 10 if chance.random() > 0.01 else chance.randint(0, tick // 10)
            if chance.random() < 0.002:
                invalid += 1
                step = -1
            else:
                by_step[step] += 1
            rw.emit(run=run, step=step, group=chance.randrange(25), reward=chance.random(), turns=chance.randint(1, 9))
        time.sleep(0.1)
        if stop_file.exists():
            break
    print(json.dumps({"run": run, "steps": by_step, "invalid": invalid}), flush=True)
    time.sleep(3600)  # It survives, so its spool must drain with no help.


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
