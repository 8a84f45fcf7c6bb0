"""Quix Streams' keyed state. A record with `report` asks for those counts."""

import json
import os

from quixstreams import Application

TOPIC = os.environ["TOPIC"]


def count(sample, state):
    if "report" in sample:
        print("COUNTS", json.dumps({key: state.get(key, 0) for key in sample["report"]}), flush=True)
        return
    step = f"{sample['run']}/{sample['step']}"
    for key in f"{step}/reason/{sample['stop_reason']}", f"{step}/turns/{sample['turns']}":
        state.set(key, state.get(key, 0) + 1)


app = Application(os.environ["BROKERS"], consumer_group=TOPIC, auto_offset_reset="earliest", loglevel="WARNING")
app.dataframe(app.topic(TOPIC)).update(count, stateful=True)
app.run()
