"""Keeps a split's state up to date at the cost of the steps that changed.

The state after a step depends only on the steps up to it. So a change takes up from the last snapshot before it, and
gives what one pass from the start would. Settled steps are never judged again.
"""

from typing import NamedTuple

from rolloutwatch_core.aggregate.summary import StepKey
from rolloutwatch_core.checks.rulebook import Rulebook
from rolloutwatch_core.checks.split_state import SplitState, advance
from rolloutwatch_core.runs.progress import OPEN_AT_ONCE, Progress
from rolloutwatch_core.runs.steps import Step

_SNAPSHOT_SPACINGS = ((1, 3), (4, 12), (16, 64), (128, 256))
"""A snapshot at every so many steps, for so many steps back."""
_LIKELY_TO_CHANGE = 2


class Judged(NamedTuple):
    """What tells another process that a step is still as it was."""

    key: StepKey
    extent: tuple[int, int, float]
    mark: int

    @classmethod
    def of(cls, step: Step) -> "Judged":
        return cls(step.key, (step.samples, step.started, step.touched), step.mark)

    def is_still(self, step: Step) -> bool:
        """Closing packs a step anew, and changes none of its figures."""
        now = Judged.of(step)
        return now[:2] == self[:2] and (now.mark == self.mark or step.closed)


class Shortcut(NamedTuple):
    """The state after some of the unsettled steps."""

    steps: list[Judged]
    state: SplitState


class Replay:
    def __init__(self, rulebook: Rulebook, settled: SplitState, shortcut: Shortcut | None = None) -> None:
        self._shortcut = shortcut
        self.state = self.settled = settled
        self._rulebook = rulebook
        self._steps: list[Step] = []
        """Those after the settled ones."""
        self._progress: dict[Step, Progress] = {}
        self._snapshots = {0: settled}
        """By the number of those steps that they have taken."""

    def update(self, history: list[Step], progress: dict[Step, Progress]) -> None:
        last_steps = self.settled.last_steps
        steps = [step for step in history if step.step > last_steps.get(step.attempt, -1)] if last_steps else history
        if (shortcut := self._shortcut) is not None:
            known, self._shortcut = steps[: len(shortcut.steps)], None
            if len(known) == len(shortcut.steps) and all(map(Judged.is_still, shortcut.steps, known)):
                self._steps, self._snapshots[len(known)], self.state = known, shortcut.state, shortcut.state
        unchanged = self._unchanged(steps, progress)
        changed = not unchanged == len(steps) == len(self._steps)
        self._steps, self._progress = steps, progress
        if changed:
            self._snapshots = {
                taken: state
                for taken, state in self._snapshots.items()
                if taken == unchanged or (taken < unchanged and self._is_kept(taken))
            }
            self.state = self._snapshots[len(steps)] = self._state_after(len(steps))

    def shortcut(self) -> Shortcut:
        """Up to the steps that are likely to change yet."""
        count = max(taken for taken in self._snapshots if taken <= max(self._finished(keep=_LIKELY_TO_CHANGE), 0))
        return Shortcut(list(map(Judged.of, self._steps[:count])), self._snapshots[count])

    def _finished(self, keep: int) -> int:
        """How many steps come before the newest `keep`, and before any that is still open."""
        return min([len(self._steps) - keep, *(at for at, step in enumerate(self._steps) if step in self._progress)])

    def settle(self, keep: int) -> None:
        """Fix all but the newest `keep` steps. It stops short of a step that is still open."""
        if (count := self._finished(keep)) > 0:
            self.settled = self._snapshots[count] = self._state_after(count)
            self._snapshots = {taken - count: state for taken, state in self._snapshots.items() if taken >= count}
            self._steps = self._steps[count:]

    def _state_after(self, count: int) -> SplitState:
        start = max(taken for taken in self._snapshots if taken <= count)
        if start == count:
            return self._snapshots[count]
        state = self._snapshots[start].snapshot()
        for taken, step in enumerate(self._steps[start:count], start + 1):
            if step.weight:
                advance(state, step, self._progress.get(step) or Progress(step.weight), self._rulebook)
            if taken < count and self._is_kept(taken):
                self._snapshots[taken] = state.snapshot()
        return state

    def _unchanged(self, steps: list[Step], progress: dict[Step, Progress]) -> int:
        """How many leading steps are as they were."""
        same = min(len(steps), len(self._steps))
        older = max(same - 2 * OPEN_AT_ONCE, 0)
        start = older if steps is self._steps or steps[:older] == self._steps[:older] else 0
        for place in range(start, same):
            if (step := steps[place]) is not self._steps[place] or progress.get(step) != self._progress.get(step):
                return place
        return same

    def _is_kept(self, taken: int) -> bool:
        behind = len(self._steps) - taken
        return taken == 0 or any(taken % spacing == 0 and behind <= reach for spacing, reach in _SNAPSHOT_SPACINGS)
