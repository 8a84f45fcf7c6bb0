"""Reports samples at a steady rate, and prints the CPU time of all its threads.

Usage: steady.py rolloutwatch|kafka-python|nothing RATE SECONDS
"""

import json
import os
import sys
import time

from benchmarks.costs.samples import simulated
from tests.services.usage import resident_megabytes

TICK = 0.01


def rolloutwatch():
    import rolloutwatch as rw

    return lambda sample: rw.emit(**sample), lambda: rw.flush(60)


def kafka_python():
    from kafka import KafkaProducer

    topic = f"{os.environ['ROLLOUTWATCH_TOPIC_PREFIX']}.samples"
    producer = KafkaProducer(bootstrap_servers=os.environ["ROLLOUTWATCH_BROKERS"], linger_ms=100, batch_size=2**18)
    return lambda sample: producer.send(topic, json.dumps(sample).encode(), sample["run"].encode()), producer.flush


def main(contender, rate, seconds):
    contenders = {"rolloutwatch": rolloutwatch, "kafka-python": kafka_python, "nothing": lambda: (id, int)}
    report, flush = contenders[contender]()
    pool, each_tick, sent = list(simulated(8192, step_size=8192)), round(rate * TICK), []
    report(pool[0])  # Imports and connecting are not part of the steady cost.
    flush()
    began, cpu = time.monotonic(), time.process_time()
    for tick in range(round(seconds / TICK)):
        time.sleep(max(began + tick * TICK - time.monotonic(), 0))
        for n in range(tick * each_tick, (tick + 1) * each_tick):
            sample = pool[n % 8192]
            sample["step"] = n // 8192
            report(sample)
        sent.append(time.time())
    flush()
    count = len(sent) * each_tick
    usage = {
        "microseconds": (time.process_time() - cpu) / count * 1e6,
        "megabytes": resident_megabytes(os.getpid(), peak=True),
    }
    print(json.dumps({**usage, "samples": count + 1, "each_tick": each_tick, "ticks": sent}))


main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
