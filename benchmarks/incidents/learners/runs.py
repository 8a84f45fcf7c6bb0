"""Trains one run of a scenario, through the real fold. Runs may be kept in a folder, to judge them again quickly."""

from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np

from benchmarks.incidents.learners.environments import MIXES
from benchmarks.incidents.learners.scenarios import Scenario, Truth
from benchmarks.incidents.learners.trainer import SHAPES, START, Trainer
from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.schema.events import parse_entry
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_core.state.records import Key

_STEPS = {8: (200, 280), 64: (60, 115), 256: (35, 80)}
"""By size: the earliest onset, and the length of a run."""
_SOURCE = crc32(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in ("environments", "trainer")))


class Run(NamedTuple):
    scenario: Scenario
    mix: str
    size: int
    seed: int

    @property
    def shape(self):
        return SHAPES[(self.seed + crc32(self.scenario.name.encode())) % len(SHAPES)]

    @property
    def onset(self):
        return _STEPS[self.size][0] + self.seed % 7

    @property
    def steps(self):
        return _STEPS[self.size][1]

    def __str__(self):
        return f"{self.scenario.name}, {self.mix}, {self.size}, seed {self.seed}, {self.shape}"

    def trained(self, cache=None):
        """Its view and its truth."""
        path = cache and cache / f"{self}, {_SOURCE}.msgpack"
        stored = path.read_bytes() if path and path.exists() else self._train()
        if path and not path.exists():
            path.write_bytes(stored)
        records, (solved, turns, given_up) = msgspec.msgpack.decode(stored)
        monitor = Monitor(Config())
        monitor.apply("0", [(Key(*key), value) for key, value in records])
        return monitor.view("run"), Truth(np.array(solved), np.array(turns), given_up)

    def _train(self):
        rng = np.random.default_rng([crc32(self.scenario.name.encode()), self.size, self.seed])
        trainer, entries = Trainer(rng, MIXES[self.mix], self.size, self.shape, **self.scenario.settings), []
        for number in range(self.steps):
            self.scenario.change(trainer, number - self.onset)
            entries += map(parse_entry, trainer.step(number))
        truth = trainer.solved, trainer.turns, sorted(trainer.given_up)
        partition = Partition(Config().fold)
        partition.add([Arrival(batch, START + 60 * self.steps) for batch in batches_of(entries, "run")])
        return msgspec.msgpack.encode([[(change.key, change.value) for change in partition.take_changes()], truth])
