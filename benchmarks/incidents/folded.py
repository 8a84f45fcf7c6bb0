"""Runs that have been through the real fold. They may be kept in a folder, to judge them again quickly."""

import msgspec

from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.schema.events import parse_entry
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_core.state.records import Key


def folded(make, cached=None):
    """`make` returns a run's entries, when they arrived and whatever else is known of it. Returns a view and that."""
    if cached and cached.exists():
        stored = cached.read_bytes()
    else:
        entries, arrival, truth = make()
        partition = Partition(Config().fold)
        partition.add([Arrival(batch, arrival) for batch in batches_of(map(parse_entry, entries), "run")])
        stored = msgspec.msgpack.encode([[(change.key, change.value) for change in partition.take_changes()], truth])
        if cached:
            cached.write_bytes(stored)
    records, truth = msgspec.msgpack.decode(stored)
    monitor = Monitor(Config())
    monitor.apply("0", [(Key(*key), value) for key, value in records])
    return monitor.view("run"), truth
