"""Faust's own windowed tables. A record with `report` asks for those counts."""

import json
import os
import sys
from datetime import timedelta

import faust

TOPIC = os.environ["TOPIC"]
app = faust.App(TOPIC, broker=f"kafka://{os.environ['BROKERS']}", topic_partitions=1)
counts = app.Table("counts", default=int).tumbling(timedelta(minutes=5), expires=timedelta(hours=1))


@app.agent(app.topic(TOPIC))
async def count(samples):
    async for sample in samples:
        if "report" in sample:
            found = {key: counts[key].current() for key in sample["report"]}
            print("COUNTS", json.dumps(found), file=sys.__stdout__, flush=True)  # Faust sends stdout to its log.
        else:
            counts[f"{sample['run']}/{sample['step']}/reason/{sample['stop_reason']}"] += 1
            counts[f"{sample['run']}/{sample['step']}/turns/{sample['turns']}"] += 1


app.main()
