"""Trains one run of a scenario, through the real fold. Runs may be kept in a folder, to judge them again quickly."""

from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from benchmarks.incidents.folded import folded
from benchmarks.incidents.learners.environments import MIXES
from benchmarks.incidents.learners.scenarios import Scenario, Truth
from benchmarks.incidents.learners.trainer import SHAPES, START, Trainer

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
        view, (solved, turns, given_up) = folded(self._train, cache and cache / f"{self}, {_SOURCE}.msgpack")
        return view, Truth(np.array(solved), np.array(turns), given_up)

    def _train(self):
        rng = np.random.default_rng([crc32(self.scenario.name.encode()), self.size, self.seed])
        trainer, entries = Trainer(rng, MIXES[self.mix], self.size, self.shape, **self.scenario.settings), []
        for number in range(self.steps):
            self.scenario.change(trainer, number - self.onset)
            entries += trainer.step(number)
        return entries, START + 60 * self.steps, (trainer.solved, trainer.turns, sorted(trainer.given_up))
