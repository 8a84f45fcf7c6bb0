"""A store whose summaries are in SQLite, so that a restart resumes and memory does not grow with history.

Memory holds each split's newest steps. The checks settle a step before it leaves, and their state is saved. When steps
come faster than that, as in a backlog, the newest are judged at once, and the others afterwards by `catching_up`.
"""

import heapq
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import chain
from pathlib import Path
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from rolloutwatch_core.aggregate.stats import merge_maps
from rolloutwatch_core.checks import Diagnoser
from rolloutwatch_core.checks.checkpoint import findings_in
from rolloutwatch_core.checks.findings import Diagnosis
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.schema.limits import MAX_STEP
from rolloutwatch_core.state.records import Key
from rolloutwatch_store import places
from rolloutwatch_store.database import Database
from rolloutwatch_store.judgement import Judgement, Line, is_behind, past
from rolloutwatch_store.past_findings import begun_by, with_past
from rolloutwatch_store.rows import Rows
from rolloutwatch_store.store import Store
from rolloutwatch_store.stored_index import SLACK, StoredIndex

ROWS_MARK = "rows"
_SHORTCUTS = "checks"
"""Their name among the charts, which are a cache too."""
UNSETTLED_STEPS = 16
_WINDOW_STEPS = 32
_MOST_WAITING_STEPS = 1000
"""In all runs together. Past it, a run that has gained more than its usual few lets them leave memory unjudged."""
_MOST_WAITING_IN_A_RUN = 200
"""A run is settled in one go, and the feed waits for that."""
_STEPS_AT_ONCE = 8
_SCRAPE_GAP_SECONDS = 0.3
"""A scrape that is under way asks for another run's verdict sooner than this."""
_REST_FACTOR = 10
"""After judging a run again for late samples, wait this many times as long before doing so for any run."""


class DiskStore(Store):
    _index: StoredIndex

    def __init__(self, config: Config, database: Database, rows: Rows | None, folder: Path | None) -> None:
        """Raises ValueError if the database holds a damaged record."""
        super().__init__(config, rows)
        self._database = database
        self.folder = folder
        self._index = StoredIndex(database, max(_WINDOW_STEPS, config.export.recent_steps + 1))
        self._index.load()
        self._rows_mark: int | None = None
        self._whole: tuple[RunView, RunView] | None = None
        """The last view of all steps that was asked for, after the view of recent ones that it extends."""
        self._catching_up: Iterator[None] | None = None
        self._rest_until = self._judged_at = 0.0
        self._shortcut_at: WeakKeyDictionary[Diagnoser, tuple[bytes | None, int]] = WeakKeyDictionary()
        """The checkpoint and the count of segments when its shortcuts were saved."""
        for name in self._index.run_names():
            self._recall_past(name)
        self._restore_checks()

    def reconfigure(self, config: Config) -> None:
        super().reconfigure(config)
        with self._lock:
            self._catching_up, self._index.claimed = None, {}
        self._restore_checks()
        self.runs_catching_up = sum(one.has_gap for one in self._index.judgements.values())

    def _restore_checks(self) -> None:
        """That shows whether each run's checkpoint still holds."""
        for name in self._index.run_names():
            with self._diagnoser(name):
                pass

    def positions(self) -> dict[str, bytes]:
        return self._database.positions()

    def drop_history(self, now: float) -> None:
        for name, last_steps in self._index.segments.expiring(now - self.config.fold.history_seconds).items():
            with self._lock:
                view = self._index.view(name)
            if view is not None:
                findings = Monitor.judge(self, view, now).diagnosis.findings
                with self._lock:
                    judgement, next_steps = self._index.judgement(name), {at: n + 1 for at, n in last_steps.items()}
                    judgement.past = begun_by(findings, next_steps, judgement.past or ())
                    self._index.unsaved.add(name)
        super().drop_history(now)

    def set_aside(self) -> Path | None:
        """The copy is a whole store of the same inputs. Raises OSError or `sqlite3.Error`."""
        if self._database.path is None or self.folder is None:
            return None
        unfinished = self.folder / "unfinished-copy"
        shutil.rmtree(unfinished, ignore_errors=True)
        with self._lock:
            self.commit()
            if self._database.problem or (self.rows and self.rows.is_waiting):
                raise OSError(self.problem)
            unfinished.mkdir(mode=0o700)
            self._database.copy_to(unfinished / places.SUMMARIES)
            if self.rows is not None:
                self.rows.copy_to(unfinished / places.ROWS)
            elif (rows := self._database.path.with_name(places.ROWS)).exists():
                shutil.copytree(rows, unfinished / places.ROWS)
        return unfinished.rename(places.unused(self.folder))

    def records(self, partition: str) -> dict[Key, bytes]:
        rows = self._database.records(
            "SELECT kind, number, run, record FROM records WHERE partition = ?", os.fsencode(partition)
        )
        return {} if self._database.stopped else {Key(*key): record for *key, record in rows}

    def chart(self, run: str, name: str) -> bytes | None:
        rows = self._database.records("SELECT record FROM charts WHERE run = ? AND name = ?", run, name)
        return rows[0][0] if rows else None

    def save_chart(self, run: str, name: str, table: bytes) -> None:
        self._database.put("charts", run, name, table)

    def view(self, run: str, from_step: int = 0) -> RunView | None:
        with self._lock:
            if (recent := self._index.view(run)) is None or self._index.is_whole(run, from_step):
                return recent
            if self._whole is not None and self._whole[0] is recent:
                return self._whole[1]
        whole = self._index.whole_view(recent, from_step)
        if from_step <= 0:
            self._whole = recent, whole
        return whole

    def steps_seen(self, run: str) -> int:
        judgement = self._index.judgements.get(run)
        return judgement.segments if judgement else 0

    def tend(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (began := time.monotonic()) < deadline:
            if name := next(iter(self._index.grown), None):
                self._settle_and_trim(name)
            elif (self.status.ready and self.is_starting) or not self._catch_up():
                self.commit()
                return False
            elif began - self._judged_at < _SCRAPE_GAP_SECONDS:  # History gets a fifth of the time beside a reader.
                time.sleep(min(4 * (time.monotonic() - began), seconds))
        return True

    def _settle_and_trim(self, name: str) -> None:
        with self._lock:
            view, has_gap = self._index.view(name), self._index.judgement(name).has_gap
        if view is not None and (not has_gap or self._database.stopped):
            self._settle(name, time.time(), dict.fromkeys(view.history, UNSETTLED_STEPS))
        with self._lock:
            self._index.trim(name)

    def _catch_up(self) -> bool:
        """Does a little of it, for the run that was heard from last. False if there is nothing to do."""
        if self._catching_up is None:
            may_repeat = time.monotonic() >= self._rest_until
            with self._lock:
                views = [
                    view
                    for name, one in self._index.judgements.items()
                    if (one.has_gap or (one.is_outdated and may_repeat)) and (view := self._index.view(name))
                ]
            self.runs_catching_up = 0 if self._database.stopped else len(views)
            if not self.runs_catching_up:
                return False
            self._catching_up = self._judge_history(max(views, key=lambda view: view.state.last_arrival).name)
        for _ in self._catching_up:
            return True
        self._catching_up = None
        return True

    def _judge_history(self, name: str) -> Iterator[None]:
        """From the settled point, or from the start if what lies behind that has changed. Then it takes over."""
        began = time.monotonic()
        with self._lock:
            if (whole := self._index.to_catch_up_on(name)) is None:
                return
            judgement = self._index.judgement(name)
            is_repeat, late = judgement.is_outdated, judgement.late
            diagnoser = Diagnoser(name, self.config) if is_repeat else self._new_diagnoser(name)
            settled = {} if is_repeat else judgement.settled
            history = {split: steps[:-UNSETTLED_STEPS] for split, steps in whole.history.items()}
            target = past(merge_maps(judgement.on_disk, settled, max), chain(*history.values()))
            self._index.claimed[name] = target
        for chunk in _chunks(whole, history, settled):
            diagnoser.diagnose(chunk, None)
            diagnoser.settle(keep=0)
            yield
        with self._diagnoser(name), self._lock:
            if self._index.judgements.get(name) is judgement and not self._database.stopped:
                self._judges[self._index.runs[name]].diagnoser = diagnoser
                judgement.settled, judgement.checkpoint = target, diagnoser.checkpoint()
                judgement.late -= late if is_repeat else 0
                self._index.unsaved.add(name)
            self._index.claimed.pop(name, None)
        if is_repeat:
            self._rest_until = time.monotonic() + _REST_FACTOR * (time.monotonic() - began)

    def _to_judge(self, view: RunView) -> RunView:
        """The newest view, since an older one may end before the settled point."""
        self._judged_at = time.monotonic()
        with self._lock:
            return self._index.view(view.name) or view

    def _with_past(self, name: str, diagnosis: Diagnosis) -> Diagnosis:
        past = (self._index.judgements.get(name) or Judgement()).past
        findings = with_past(diagnosis.findings, past) if past else diagnosis.findings
        return diagnosis if findings == diagnosis.findings else replace(diagnosis, findings=findings)

    def _recall_past(self, name: str) -> None:
        """Migrates a run from release 0.1, before its checkpoint is refused."""
        judgement = self._index.judgement(name)
        if judgement.has_expired and judgement.past is None:
            findings = findings_in(judgement.checkpoint or b"")
            first_steps = {one.split: MAX_STEP for one in findings if one.split}
            first_steps |= self._index.segments.first_steps(name)
            judgement.past = begun_by(findings, first_steps, [one for one in findings if one.abandoned])
            self._index.unsaved.add(name)

    def _note_judged(self, name: str, diagnoser: Diagnoser) -> None:
        """Saves shortcuts now and then, so that a restart need not judge every run's unsettled steps again."""
        with self._lock:
            if (judgement := self._index.judgements.get(name)) is None:
                return
            checkpoint, seen = judgement.checkpoint, judgement.segments
        earlier, seen_then = self._shortcut_at.get(diagnoser, (None, 0))
        if checkpoint is not earlier or seen - seen_then >= SLACK:
            self._shortcut_at[diagnoser] = checkpoint, seen
            self.save_chart(name, _SHORTCUTS, _digest(checkpoint) + diagnoser.shortcuts())

    def _note_settled(self, view: RunView, diagnoser: Diagnoser) -> None:
        with self._lock:
            judgement = self._index.judgement(view.name)
            if judgement.has_gap:
                return
            for split, last in diagnoser.settled.items():
                steps = view.history.get(split, [])
                count = next((at + 1 for at, step in enumerate(steps) if step.key == last), 0)
                judgement.settled = past(judgement.settled, steps[:count])
            judgement.checkpoint = diagnoser.checkpoint()
            self._index.unsaved.add(view.name)

    def _new_diagnoser(self, name: str) -> Diagnoser:
        """The checks refuse the state of other code or other settings, and then the history is judged again."""
        with self._lock:
            judgement = self._index.judgements.get(name) or Judgement()
            saved, digest = self.chart(name, _SHORTCUTS) or b"", _digest(judgement.checkpoint)
            shortcuts = saved.removeprefix(digest) if saved.startswith(digest) else b""
            diagnoser = Diagnoser(name, self.config, judgement.checkpoint, shortcuts)
            if shortcuts:
                self._shortcut_at[diagnoser] = judgement.checkpoint, judgement.segments
            if not diagnoser.settled and judgement.checkpoint:
                judgement.settled, judgement.checkpoint, judgement.late = {}, None, 0
        return diagnoser

    def _save_positions(self, positions: Mapping[str, bytes | None]) -> None:
        for name, record in positions.items():
            if record is None:
                self._database.write("DELETE FROM positions WHERE name = ?", os.fsencode(name))
            else:
                self._database.put("positions", os.fsencode(name), record)

    def _save(self, rows_mark: int | None) -> bool:
        index = self._index
        if self._database.is_too_large:
            index.thin_out()
        for name in list(index.shrunk):
            index.survey(name)
        waiting = sum(index.grown.values())
        for name in sorted(index.grown, key=index.grown.__getitem__, reverse=True):
            most = 2 * SLACK if waiting > _MOST_WAITING_STEPS else _MOST_WAITING_IN_A_RUN
            if index.grown[name] > most or index.judgement(name).has_gap:
                waiting -= index.grown[name]
                index.trim(name)
        index.save_judgements()
        if self.rows and rows_mark not in (None, self._rows_mark):
            self._rows_mark = rows_mark
            self._save_positions({ROWS_MARK: str(rows_mark).encode()})
        may_commit = rows_mark is not None or self._database.path is None
        if not (is_saved := may_commit and self._database.commit()):
            self._database.limit_waiting()
        self._disk_problem = self._database.problem
        return is_saved


def _digest(checkpoint: bytes | None) -> bytes:
    return sha256(checkpoint or b"").digest()


def _chunks(whole: RunView, history: dict[str, list[Step]], settled: Line) -> Iterator[RunView]:
    """Views of the unsettled steps, a few at a time, with the splits advancing side by side."""
    ranks: dict[str, int] = {}
    for steps in sorted(history.values(), key=len, reverse=True):
        for step in steps:
            ranks.setdefault(step.attempt, len(ranks))
    unsettled = ([step for step in steps if not is_behind(step.key, settled)] for steps in history.values())
    ordered = list(heapq.merge(*unsettled, key=lambda step: (ranks[step.attempt], step.step)))
    for start in range(0, len(ordered), _STEPS_AT_ONCE):
        steps = ordered[start : start + _STEPS_AT_ONCE]
        view = RunView(whole.name, whole.state, steps)
        view.history = {split: own for split in history if (own := [step for step in steps if step.split == split])}
        yield view
