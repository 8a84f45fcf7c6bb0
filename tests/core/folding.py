"""Drives a partition and a monitor in memory, as the stream app and the exporter do through Kafka."""

import json

from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batch import encode_batch
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.schema.events import parse_entry
from rolloutwatch_core.state.partition import Partition, Record
from rolloutwatch_core.state.settings import FoldConfig
from tests.support import runs_of

NOW = 1_800_000_000.0


def records_of(rows, run="run", producer=""):
    return [encode_batch(batch) for batch in batches_of(map(parse_entry, rows), run, producer)]


class Lane:
    """One partition, with its compacted state topic."""

    def __init__(self, monitor=None, name="0", options=None, **fold):
        self.monitor = monitor or Monitor(Config(fold=FoldConfig(**fold)))
        self.name, self.options = name, options or {}
        self.partition = Partition(self.monitor.config.fold, **self.options)
        self.state, self.steps = {}, []

    def send(self, rows, now=NOW, **naming):
        return self.send_records(records_of(rows, **naming), now)

    def send_json(self, rows, now=NOW, key=b"run"):
        return self.send_records([json.dumps(row).encode() for row in rows], now, key)

    def send_records(self, values, now=NOW, key=None):
        start = self.partition.cursor.offset
        self.partition.add_records(Record(offset, now, key, value) for offset, value in enumerate(values, start))
        return self.commit(now)

    def commit(self, now=NOW):
        self.partition.expire(now)
        changes = [*self.partition.take_changes(), self.partition.cursor_change(now)]
        for topic, key, value in changes:
            if topic == "steps":
                self.steps.append((key, value))
            elif value is None:
                self.state.pop(key, None)
            else:
                self.state[key] = value
        assert not self.monitor.apply(self.name, [(key, value) for _, key, value in changes])
        return self

    def restart(self):
        self.partition = Partition(self.monitor.config.fold, **self.options)
        self.partition.restore(self.state)

    def fresh_monitor(self):
        """An exporter that starts now."""
        monitor = Monitor(self.monitor.config)
        monitor.apply(self.name, [*self.steps, *self.state.items()])
        return monitor

    def run(self, name="run"):
        return runs_of(self.monitor)[name]

    def run_state(self, name="run"):
        return self.monitor.view(name).state

    def samples_by_step(self, name="run"):
        return {step["step"]: step["metrics"]["samples"] for step in self.run(name)["steps"]}
