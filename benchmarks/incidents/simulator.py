"""A seeded simulator of agentic RL runs, whose samples go through the real fold and the real checks."""

from dataclasses import dataclass, field

import numpy as np

from rolloutwatch_core.aggregate.columns import EXTRA_TYPE, ROW_TYPE
from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batch import Batch
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition

START = 1_800_000_000.0
STEP_SECONDS = 120
_BATCH_ROWS = 32_768
_MOST_SOURCES = 8
_NAMES = [
    *("", "train", "val", "stop", "length", "max_turns", "error", "cancelled", "timeout"),
    *("RuntimeError", "CancelledError", "fallback", "format", "tests_passed"),
    *(f"source-{number}" for number in range(_MOST_SOURCES)),
    *(f"worker-{number}" for number in range(4)),
    *(f"prompt-{number}" for number in range(2048)),
]
_CODE = {name: code for code, name in enumerate(_NAMES)}


@dataclass
class World:
    """A healthy run, as rates and medians for each sample. A scenario changes them before `draw` rolls the dice."""

    rng: np.random.Generator
    size: int
    steps: int
    sources: int
    whole_groups: bool = False
    """Siblings fail together, where otherwise each fails by itself."""
    events: list = field(default_factory=list)

    def __post_init__(self):
        rng, samples = self.rng, self.size * self.steps
        self.group_size = 4 if self.size == 8 else int(rng.choice([4, 8, 16]))
        self.step = np.arange(samples) // self.size
        self.source = self.by_prompt(rng.choice(self.sources, samples, p=rng.dirichlet([6] * self.sources)))
        self.time = START + (self.step + rng.random(samples) / 2) * STEP_SECONDS
        self.validation = np.zeros(samples, bool)
        self.grouped = True
        self.errors = self._for_run(0, 0.03)
        self.missing = self._for_run(0, 0.02)
        self.empty = self._for_run(0, 0.005)
        self.success = self._by_source(0.25, 0.7)
        self.truncated = self._by_source(0, 0.2)
        self.capped = self._by_source(0, 0.15)
        self.turns = self._by_source(5, 14)
        self.length = self._by_source(500, 4000)
        self.seconds = self._by_source(20, 100)
        self.tool_errors = self._by_source(0.01, 0.1)
        self.repetitive = self._for_run(0, 0.02)
        self.dropped = self._for_run(0, 0.4)
        self.lag = self._for_run(0, 2)
        self.flat, self.cancelled, self.deferred, self.fallback, self.timed_out = np.zeros((5, samples))
        self.extra_lost, self.paid_crashes, self.capped_pay, self.flat_reward = np.zeros((4, samples))
        self.crashes_score_zero = bool(rng.integers(2))

    def by_prompt(self, values):
        return np.repeat(values[:: self.group_size], self.group_size)

    def draw(self):
        """The rows of the wire format, and which of them carry the extra `format`."""
        rng, samples = self.rng, len(self.step)
        rows = np.zeros(samples, ROW_TYPE)
        cancelled = self._chance(self.cancelled)
        crashed = self._fails(self.errors) & ~cancelled
        empty = self._fails(self.empty) | crashed | cancelled
        truncated = self._leaning(self.truncated)
        capped = self._leaning(self.capped) & ~truncated
        fallback = self._fails(self.fallback)
        reward = self._leaning(self.success, concentration=2).astype(float)
        reward = np.where(capped, reward * self.capped_pay, reward)
        reward = np.where(self.by_prompt(self._chance(self.flat)), self.flat_reward, reward)
        reward[crashed] = 0 if self.crashes_score_zero else np.nan
        reward[crashed & self._chance(self.paid_crashes)] = 1
        reward[self._fails(self.missing) | cancelled | fallback] = np.nan

        rows["step"], rows["time"], rows["reward"] = self.step, self.time, reward
        rows["split"] = np.where(self.validation, _CODE["val"], _CODE["train"])
        rows["source"] = _CODE["source-0"] + self.source
        rows["worker"] = _CODE["worker-0"] + rng.integers(4, size=samples)
        if self.grouped:
            rows["group"] = _CODE["prompt-0"] + np.arange(samples) % self.size // self.group_size
        endings = {"cancelled": cancelled, "error": crashed, "length": truncated, "max_turns": capped}
        endings["timeout"] = self._chance(self.timed_out)
        rows["stop_reason"] = np.select(list(endings.values()), [_CODE[name] for name in endings], _CODE["stop"])
        rows["error_type"] = np.select([cancelled, crashed], [_CODE["CancelledError"], _CODE["RuntimeError"]])
        rows["cause"] = fallback * _CODE["fallback"]
        turns = np.where(self.turns == 1, 1, np.maximum(np.rint(self._spread(self.turns, 0.25)), 1))
        rows["turns"] = np.where(crashed | cancelled, 0, turns)
        rows["response_tokens"] = np.where(empty, 0, np.ceil(self._spread(self.length, 0.4)))
        rows["duration"] = np.where(crashed | cancelled, 1, self._spread(self.seconds, 0.4))
        rows["prompt_tokens"] = np.nan
        rows["tool_calls"] = rows["turns"]
        rows["tool_errors"] = rng.binomial(rows["turns"].astype(int), self._prompt_rate(self.tool_errors, 20))
        rows["staleness"] = np.minimum(self.by_prompt(rng.poisson(self.lag)), self.step)
        rows["deferred"] = self._chance(self.deferred)
        rows["dropped"] = self.by_prompt(self._chance(self.dropped))
        rows["repetitive"] = self._leaning(self.repetitive)
        rows["fingerprint"] = rng.integers(2**32, size=samples)
        return rows, ~(crashed | cancelled | self._chance(self.extra_lost))

    def _for_run(self, low, high):
        return np.full(len(self.step), self.rng.uniform(low, high))

    def _by_source(self, low, high):
        return self.rng.uniform(low, high, self.sources)[self.source]

    def _chance(self, rate):
        return self.rng.random(len(self.step)) < rate

    def _fails(self, rate):
        return self.by_prompt(self._chance(rate)) if self.whole_groups else self._chance(rate)

    def _prompt_rate(self, rate, concentration):
        """Each prompt has a rate of its own around the source's, so siblings resemble each other."""
        mean = rate[:: self.group_size]
        inner = np.clip(mean, 1e-6, 1 - 1e-6)
        own = self.rng.beta(inner * concentration, (1 - inner) * concentration)
        return np.repeat(np.where(inner == mean, own, mean), self.group_size)

    def _leaning(self, rate, concentration=4):
        return self._chance(self._prompt_rate(rate, concentration))

    def _spread(self, median, sigma):
        """Log-normal, by so much between prompts and as much again between siblings."""
        prompt, own = self.rng.normal(0, sigma, (2, len(median)))
        return median * np.exp(self.by_prompt(prompt) + own)


class Pipeline:
    """The fold and the monitor, as `serve` and `report` join them."""

    def __init__(self):
        self.monitor = Monitor(Config())
        self.partition = Partition(self.monitor.config.fold)

    def send(self, run, rows, has_extra, events=(), arrival=None):
        arrival = arrival or float(rows["time"].max())
        for start in range(0, len(rows), _BATCH_ROWS):
            part = slice(start, start + _BATCH_ROWS)
            self.partition.add([Arrival(_batch(run, rows[part], has_extra[part]), arrival)])
        if events:
            self.partition.add([Arrival(Batch(run, events=list(events)), arrival)])
        self.monitor.apply("0", [(change.key, change.value) for change in self.partition.take_changes()])

    def findings(self, run):
        return self.monitor.judge(self.monitor.view(run), None).diagnosis.findings


def _batch(run, rows, has_extra):
    # Only the first source sends `tests_passed`, as when reward functions differ.
    carriers = {"format": has_extra, "tests_passed": has_extra & (rows["source"] == _CODE["source-0"])}
    extras = np.zeros(sum(map(np.count_nonzero, carriers.values())), EXTRA_TYPE)
    extras["row"] = np.concatenate([np.flatnonzero(carries) for carries in carriers.values()])
    extras["name"] = np.repeat([_CODE[name] for name in carriers], list(map(np.count_nonzero, carriers.values())))
    blank = [""] * len(rows)
    return Batch(run, rows=rows.tobytes(), names=_NAMES, ids=blank, errors=blank, extras=extras.tobytes())


def is_named(column, name):
    return column == _CODE[name]
