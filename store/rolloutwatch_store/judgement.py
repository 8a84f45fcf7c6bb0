"""How far a run's steps have left memory, and how far they have been judged for good."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import msgspec

from rolloutwatch_core.aggregate.summary import StepKey
from rolloutwatch_core.checks.findings import Finding
from rolloutwatch_core.runs.steps import Step

Line = dict[tuple[str, str], int]
"""A line through a run's history: by attempt and split, the last step that lies behind it."""

LATE_SAMPLES = 8
"""Samples that come for settled steps are counted at once. From this many on, the run is judged again too."""


def is_behind(key: StepKey, line: Line) -> bool:
    return key.step <= line.get((key.attempt, key.split), -1)


def past(line: Line, steps: Iterable[Step]) -> Line:
    """The line, moved on past these steps."""
    line = dict(line)
    for step in steps:
        for attempt, split, number in (segment.key for segment in step.segments.values()):
            line[attempt, split] = max(line.get((attempt, split), -1), number)
    return line


class Judgement(msgspec.Struct, array_like=True):
    on_disk: Line = {}
    settled: Line = {}
    checkpoint: bytes | None = None
    """The checks' state at the settled line, with the findings so far."""
    late: int = 0
    segments: int = 0
    """How many the run has ever had."""
    has_expired: bool = False
    """Some settled steps are gone, so judging again from the start would lose their findings and baselines."""
    past: list[Finding] | None = None
    """The incidents that began in expired steps, in a form that outlives the checkpoint. Release 0.1 kept none."""

    @property
    def has_gap(self) -> bool:
        """Steps have left memory unjudged."""
        return any(step > self.settled.get(track, -1) for track, step in self.on_disk.items())

    @property
    def is_outdated(self) -> bool:
        return self.late >= LATE_SAMPLES and not self.has_expired

    def fits(self, history: Mapping[str, list[Step]]) -> bool:
        """Whether the settled steps still come first, which an earlier attempt that arrives late would undo."""
        flags = ([is_behind(step.key, self.settled) for step in steps] for steps in history.values())
        return not any(later and not earlier for own in flags for earlier, later in pairwise(own))
