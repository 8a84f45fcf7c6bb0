"""The runs and their checks: where feeds write and every view reads."""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from rolloutwatch_core.checks import Diagnoser
from rolloutwatch_core.checks.findings import Diagnosis
from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batch import Batch, Undecodable
from rolloutwatch_core.query.feed_status import FeedStatus, Rejection
from rolloutwatch_core.query.marks import Mark, finish_of, marked
from rolloutwatch_core.runs.progress import is_over
from rolloutwatch_core.runs.run_index import IndexedRun, Reading, RunIndex
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.schema.inputs import skipped_in
from rolloutwatch_core.state.records import Cursor, Key

_IDLE_PIPELINE_SECONDS = 30
"""A stream worker with nothing to do still commits more often than this."""

Ending = Literal["declared", "unsure", "past"]
"""How a run's end is known: by its `finish`; not at all, as dumps just stop; or because it was copied in whole."""


class RunReport(NamedTuple):
    view: RunView
    diagnosis: Diagnosis


class _Judge:
    """A lock for each run, so that a slow judgement holds up no other run's."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.diagnoser: Diagnoser | None = None


class Monitor:
    """Holds everything in memory. `rolloutwatch_store.Store` extends it with rows, and with a folder on disk."""

    keeps_rows = False
    rows_id = 0
    """It changes when the rows begin afresh, so that a feed can give again those that it still has."""
    problem: str | None = None
    """Why it keeps less than it was asked to."""
    runs_catching_up = 0
    """Runs whose older steps are still being judged."""
    is_starting = False
    """A server has yet to judge the live runs for the first time. Work that no alert needs should wait."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.status = FeedStatus()
        self.config_problem: str | None = None
        """Why the configuration file, as it now stands, was refused."""
        self.endings: dict[str, Ending] = {}
        """By run, from a feed of files."""
        self.marks: Mapping[str, Sequence[Mark]] = {}
        """By run, the oldest first. Whoever keeps them replaces the whole map."""
        self.marks_read_at = 0.0
        """A report has no clock, so it takes a snooze as it stood at this time."""
        self._index = RunIndex()
        self._lock = threading.RLock()
        self._judges: WeakKeyDictionary[IndexedRun, _Judge] = WeakKeyDictionary()

    @property
    def has_started(self) -> bool:
        return self.status.ready and not self.is_starting

    @property
    def takes_rows(self) -> bool:
        """While it does not, a feed should hold rows back, and give them later."""
        return False

    def apply(
        self,
        partition: str,
        records: Iterable[tuple[Key, bytes | None]],
        *,
        replace: bool = False,
        rows: Sequence[Batch] = (),
        positions: Mapping[str, bytes | None] | None = None,
        readings: Mapping[str, Reading] | None = None,
    ) -> list[Undecodable]:
        """Readers see all of the records or none. With `replace`, they stand for all that the partition holds.

        A store saves `rows` with them, and `positions`, which say how far the feed has read. None deletes a position.
        """
        errors = []
        with self._lock:
            if replace:
                self._index.drop_partition(partition)
            for key, value in records:
                try:
                    self._index.apply(partition, key, value)
                except Undecodable as error:
                    errors.append(error)
            for run, reading in (readings or {}).items():
                self._index.note(run, reading)
        return errors

    def reconfigure(self, config: Config) -> None:
        """Every run is judged again. Call it on the feed's thread, with settings that differ only for the checks."""
        with self._lock:
            self.config, self._judges = config, WeakKeyDictionary()

    def commit(self) -> None:
        """A feed calls it between reads. In a store, what was applied then survives a crash."""

    def tend(self, seconds: float) -> bool:
        """A feed lends a store about this much time for its upkeep. True if there is more to do."""
        return False

    def set_aside(self) -> PathLike[str] | None:
        """A feed calls it before it drops what it cannot read again. A store keeps a copy, and says where."""
        return None

    def positions(self) -> dict[str, bytes]:
        """Those that an earlier process saved."""
        return {}

    def records(self, partition: str) -> dict[Key, bytes]:
        """What a store holds of a partition, its segments aside."""
        return {}

    def drop_history(self, now: float) -> None:
        """The steps that go are settled first, so that findings keep their ids and their baselines."""
        before = now - self.config.fold.history_seconds
        for view in self.views():
            keep = {
                split: len(steps) - 1 - expiring[-1]
                for split, steps in view.history.items()
                if (expiring := [at for at, step in enumerate(steps) if step.closed and step.touched < before])
            }
            if keep:
                self._settle(view.name, now, keep)
        with self._lock:
            self._index.drop_history(before)

    def cursors(self) -> dict[str, Cursor]:
        with self._lock:
            return dict(self._index.cursors)

    def rejections(self) -> list[Rejection]:
        """Some of what could not be counted: a feed's first, and each partition's latest."""
        return [
            *self.status.rejections,
            *(
                Rejection(f"partition {partition}", offset, reason)
                for partition, cursor in sorted(self.cursors().items())
                for offset, reason in cursor.rejections
            ),
        ]

    def rejected_by_reason(self) -> Counter[str]:
        """Those of the feed and of every partition."""
        rejected = Counter(self.status.rejected)
        for cursor in self.cursors().values():
            rejected.update(cursor.rejected)
        return rejected

    def unreadable(self, run: str) -> tuple[int, list[Rejection]]:
        return self.status.unreadable.get(run, (0, []))

    def skipped(self, run: str) -> int:
        """The feed knows of the files that gave the run samples, and the inputs also of those that gave it none."""
        return max(self.unreadable(run)[0], skipped_in(self.status.inputs, run))

    def views(self) -> list[RunView]:
        """In a store on disk, these hold only each split's newest steps."""
        with self._lock:
            return [view for name in self._index.run_names() if (view := self._index.view(name))]

    def view(self, run: str, from_step: int = 0) -> RunView | None:
        """With every step from `from_step` on, and maybe earlier ones."""
        with self._lock:
            return self._index.view(run)

    def steps_seen(self, run: str) -> int:
        """Roughly, and without loading them."""
        view = self.view(run)
        return len(view.every_step) if view else 0

    def judge(self, view: RunView, now: float | None) -> RunReport:
        """`now` is the wall clock of a live monitor, or None when every step is over."""
        with self._diagnoser(view.name) as diagnoser:
            diagnosis = diagnoser.diagnose(
                *self._as_of(self._to_judge(view), now), may_end_silently=self.endings.get(view.name) == "unsure"
            )
            self._note_judged(view.name, diagnoser)
        diagnosis = self._with_past(view.name, diagnosis)
        if marks := self.marks.get(view.name):
            diagnosis = marked(diagnosis, marks, view, self.marks_read_at if now is None else now)
        return RunReport(self._as_of(view, now)[0], diagnosis)

    def with_suspects(self, report: RunReport, seconds: float) -> RunReport:
        """A store with rows waits this long for them."""
        return report

    def reports(self, now: float | None) -> list[RunReport]:
        return [self.judge(view, now) for view in self.views()]

    def as_marked(self, view: RunView) -> RunView:
        """Finished, if somebody has said so."""
        return view.ended if not view.state.finished and finish_of(self.marks.get(view.name, ()), view) else view

    def _as_of(self, view: RunView, now: float | None) -> tuple[RunView, float | None]:
        view = self.as_marked(view)
        if now is None:
            return view, None
        now = min(now, self._horizon(view))
        quiet = min(self.config.findings.first_step_quiet_seconds, self.config.checks.stalled.seconds)
        has_ended = is_over(view, now, quiet) or self.endings.get(view.name) == "past"
        return view.ended if has_ended and not view.state.finished else view, now

    def _horizon(self, view: RunView) -> float:
        """A run's clock stops when its own partition or folder does: that silence is the pipeline's, not the run's."""
        if self.status.end_offsets is None:
            return self.status.unseen_since.get(view.name, math.inf)
        with self._lock:
            cursors = self._index.cursors
            counted = [cursors[partition].counted_until for partition in view.partitions if partition in cursors]
        return min(counted, default=math.inf) + _IDLE_PIPELINE_SECONDS

    def _to_judge(self, view: RunView) -> RunView:
        return view

    def _with_past(self, name: str, diagnosis: Diagnosis) -> Diagnosis:
        return diagnosis

    def _settle(self, name: str, now: float, keep: Mapping[str, int]) -> None:
        with self._diagnoser(name) as diagnoser:
            with self._lock:
                view = self._index.view(name)
            if view is not None:
                diagnoser.diagnose(*self._as_of(view, now))
                diagnoser.settle(keep=keep)
                self._note_settled(view, diagnoser)

    def _note_judged(self, name: str, diagnoser: Diagnoser) -> None:
        pass

    def _note_settled(self, view: RunView, diagnoser: Diagnoser) -> None:
        pass

    def _new_diagnoser(self, name: str) -> Diagnoser:
        return Diagnoser(name, self.config)

    @contextmanager
    def _diagnoser(self, name: str) -> Iterator[Diagnoser]:
        """Never ask for it while holding `_lock`, which whoever holds a diagnoser may need."""
        with self._lock:
            run = self._index.runs.get(name)
            judge = _Judge() if run is None else self._judges.get(run) or self._judges.setdefault(run, _Judge())
        with judge.lock:
            judge.diagnoser = judge.diagnoser or self._new_diagnoser(name)
            yield judge.diagnoser
