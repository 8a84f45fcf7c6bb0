"""What the files of one feed have in common: the monitor, the local logs' partition, and what is known of each run."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from rolloutwatch.embedded.audit import Audits
from rolloutwatch.embedded.copies import Copies
from rolloutwatch.embedded.dating import Look, Seen
from rolloutwatch_core.aggregate.names import Names
from rolloutwatch_core.formats.batch import Batch
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.run_index import Reading
from rolloutwatch_core.schema import limits
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_core.state.records import Key

LOGS = "local log"
_RUN = "run/"
_LONG_OVER_SECONDS = 3600
_MOST_RUNS = 5 * limits.MAX_RUNS
"""Those that are long over included."""


class Shared:
    def __init__(self, monitor: Monitor, saved: Mapping[str, bytes]) -> None:
        self.monitor = monitor
        self.seen = {
            name.removeprefix(_RUN): msgspec.msgpack.decode(value, type=Seen)
            for name, value in saved.items()
            if name.startswith(_RUN)
        }
        self.copies, self.audits = Copies(), Audits()
        self._departed: dict[str, Seen] = {}
        """Runs whose files have just gone. They may have been renamed, or be back soon."""
        self._names: dict[str, Names] = {}
        self._files_of: Counter[str] = Counter()
        records = monitor.records(LOGS)
        self.logs = self.partition(records, int(saved.get(LOGS, 0)))
        self._logged = {key.run for key in records if key.kind == "run"}
        self.spare = Partition(monitor.config.fold, keeps_rows=True)
        """For `missing_rows`."""
        self._noted: set[str] = set()
        """The runs of which the monitor has not heard the latest."""

    def partition(self, records: Mapping[Key, bytes], next_segment: int = 0) -> Partition:
        """Steps are not restored. They were never closed, so a new segment adds to one with its groups whole."""
        partition = Partition(self.monitor.config.fold, self._names, keeps_rows=self.monitor.keeps_rows)
        partition.cursor.next_segment = next_segment
        partition.restore(
            {key: value for key, value in records.items() if key.kind != "names" or key.run not in self._names}
        )
        return partition

    def known(self, run: str, look: Look) -> Seen | None:
        """None unless an earlier look found the run."""
        seen = self.seen.get(run) or self._departed.get(run)
        return seen if seen and seen.first < look.now else None

    def make_room(self, runs: Iterable[str], look: Look) -> None:
        """Runs that are long over stay on show, but do not count against the cap."""
        if len(self._names) + len(set(runs) - self._names.keys()) > limits.MAX_RUNS and len(self.seen) < _MOST_RUNS:
            for run, seen in self.seen.items():
                if look.now - seen.written >= _LONG_OVER_SECONDS:
                    self._names.pop(run, None)

    def note(self, run: str, look: Look, written: float, stated: float) -> Seen:
        seen = self.seen.setdefault(run, self._departed.pop(run, Seen(look.now)))
        seen.latest, seen.written = max(seen.latest, look.now), max(seen.written, written)
        seen.stated = max(seen.stated, stated)
        self._noted.add(run)
        return seen

    def hold(self, runs: Iterable[str]) -> None:
        """One more file holds these runs."""
        for run in runs:
            self._files_of[run] += 1
            self._names.setdefault(run, Names())

    def release(self, runs: Iterable[str]) -> dict[str, bytes | None]:
        """One file fewer holds them. Returns the positions to delete."""
        gone: dict[str, bytes | None] = {}
        for run in runs:
            self._files_of[run] -= 1
            if self._files_of[run] <= 0:
                del self._files_of[run]
                gone |= self._let_go(run)
        return gone

    def drop_logged_runs(self, before: float) -> None:
        """Workers delete their oldest logs, so a run with none left stays, unless it has been idle since `before`."""
        gone: dict[str, bytes | None] = {}
        for run in [run for run in self._logged if run not in self._files_of]:
            if run not in self.seen or self.seen[run].latest < before:
                self._logged.remove(run)
                self.logs.delete_run(run)
            gone |= self._let_go(run)
        if changes := {change.key: change.value for change in self.logs.take_changes()}:
            self.apply(LOGS, changes, (), gone)

    def _let_go(self, run: str) -> dict[str, bytes | None]:
        """A run with no file left frees its place under the cap."""
        if run in self._files_of:
            return {}
        self._names.pop(run, None)
        if run in self._logged:
            return {}
        self.monitor.endings.pop(run, None)
        if (seen := self.seen.pop(run, None)) and time.time() - seen.written < _LONG_OVER_SECONDS:
            self._departed[run] = seen
            if len(self._departed) > limits.MAX_RUNS:
                del self._departed[next(iter(self._departed))]
        return {_RUN + run: None}

    def apply(
        self,
        partition: str,
        records: Mapping[Key, bytes | None],
        rows: Sequence[Batch],
        positions: Mapping[str, bytes | None],
        replace: bool = False,
    ) -> None:
        changed = {key.run for key, value in records.items() if key.kind == "run" and value is not None}
        seen, self._noted = {run: self.seen[run] for run in (changed | self._noted) & self.seen.keys()}, set()
        positions = {**positions, **{_RUN + run: msgspec.msgpack.encode(one) for run, one in seen.items()}}
        if partition == LOGS:
            self._logged |= changed
            positions[LOGS] = b"%d" % self.logs.cursor.next_segment
        self.monitor.apply(
            partition, records.items(), replace=replace, rows=rows, positions=positions, readings=self.readings(seen)
        )

    def readings(self, seen: Mapping[str, Seen]) -> dict[str, Reading]:
        """Also tells the monitor what each run's silence will mean."""
        for run, one in seen.items():
            self.monitor.endings[run] = "past" if one.is_copied else "declared" if one.has_events else "unsure"
        return {run: one.reading() for run, one in seen.items()}
