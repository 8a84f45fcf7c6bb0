"""Sends a file of records to a topic, with librdkafka for its speed.

Usage: load.py BROKERS TOPIC FILE
"""

import sys
import time
from pathlib import Path

import msgspec
from confluent_kafka import Producer

brokers, topic, path = sys.argv[1:]
settings = {"linger.ms": 20, "queue.buffering.max.messages": 2_000_000}
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, **settings})
now = round(time.time() * 1000)  # One time for all, so that they fall in one of Faust's windows.
for key, value in msgspec.msgpack.decode(Path(path).read_bytes()):
    producer.produce(topic, value, key, timestamp=now)
print(producer.flush(300))
