"""Times one way of reporting a sample, on the caller's thread. Usage: calls.py CONTENDER CALLS"""

import json
import statistics
import sys
import time

from benchmarks.costs.peers import trackers
from benchmarks.costs.samples import simulated

BURST = 200


def rolloutwatch():
    import rolloutwatch as rw

    def report(s):
        rw.emit(**s)

    def finish():
        assert rw.flush(60)  # The driver checks the count, in Kafka or in the spool.

    return report, finish


def main(contender, calls):
    report, finish = rolloutwatch() if contender == "rolloutwatch" else getattr(trackers, contender)()
    samples, bursts = list(simulated(calls)), []
    for start in range(0, calls, BURST):
        burst = samples[start : start + BURST]
        began = time.perf_counter()
        for sample in burst:
            report(sample)
        bursts.append((time.perf_counter() - began) / BURST * 1e6)
        time.sleep(0.02)  # Background threads get their turn, as between real rollouts.
    counted = finish()
    print(json.dumps({"microseconds": statistics.median(bursts), "counted": counted}))


main(sys.argv[1], int(sys.argv[2]))
