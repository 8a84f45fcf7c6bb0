"""When one launch reached each training step, and how many samples the step has had."""

from bisect import bisect_left, bisect_right
from operator import attrgetter
from statistics import median_high

import msgspec

_EXACT_STEPS = 48
_THINNED_STEPS = 32
_COMPARED_STEPS = 12
_FEWEST_SAMPLES = 4
_STEP, _TIME = attrgetter("step"), attrgetter("time")


class Mark(msgspec.Struct, array_like=True, gc=False):
    step: int
    time: float
    samples: int = 0


class StepMarks(msgspec.Struct, array_like=True):
    marks: list[Mark] = []
    """Ascending by step and by time. The newest steps all have one, and older ones are thinned out."""
    exact_from: int = 0
    end: float = 0.0
    """The time of the latest sample."""

    def __len__(self) -> int:
        return len(self.marks)

    @property
    def first(self) -> int:
        return self.marks[0].step

    @property
    def head(self) -> int:
        return self.marks[-1].step

    def add(self, step: int, time: float, end: float, samples: int) -> None:
        marks, self.end = self.marks, max(self.end, end)
        at = bisect_left(marks, step, key=_STEP)
        if at < len(marks) and marks[at].step == step:
            marks[at].samples += samples
        elif not at or step >= self.exact_from:
            time = min(time, marks[at].time) if at < len(marks) else time
            marks.insert(at, Mark(step, max(time, marks[at - 1].time) if at else time, samples))
            if len(marks) > _EXACT_STEPS + _THINNED_STEPS:
                self.exact_from = max(self.exact_from, marks[-_EXACT_STEPS].step)
                del marks[min(range(1, _THINNED_STEPS), key=lambda at: marks[at + 1].step - marks[at - 1].step)]

    def step_at(self, time: float) -> int:
        """The newest step by then, or the first if there was none yet."""
        return self.marks[max(bisect_right(self.marks, time, key=_TIME) - 1, 0)].step

    def next_after(self, step: int) -> int:
        """The step that followed, or would."""
        at = bisect_right(self.marks, step, key=_STEP)
        return self.marks[at].step if at < len(self.marks) and step >= self.exact_from else step + self.stride

    @property
    def stride(self) -> int:
        return self.head - self.marks[-2].step if len(self.marks) > 1 else 1

    def size(self, step: int) -> int:
        """A step that was thinned out is taken to have had the usual size."""
        at = bisect_left(self.marks, step, key=_STEP)
        if at < len(self.marks) and self.marks[at].step == step:
            return self.marks[at].samples
        return median_high(self.sizes_beside(step)) if self.first < step < self.exact_from else 0

    def sizes_beside(self, step: int) -> list[int]:
        """Of the recent steps but this one. The newest is left out too, since it may be unfinished."""
        return [mark.samples for mark in self.marks[-_COMPARED_STEPS - 1 : -1] if mark.step != step]

    def full_steps(self) -> set[int]:
        """Those of about the usual size, as opposed to the few that late samples touch."""
        least = max(0.75 * median_high([mark.samples for mark in self.marks]), _FEWEST_SAMPLES)
        return {mark.step for mark in self.marks if mark.samples >= least}
