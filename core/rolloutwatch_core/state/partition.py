"""Everything that one partition has counted. The stream app, `serve` and `report` all fold through this.

It does no I/O: records go in, and `take_changes` gives the records that must be stored together with the cursor.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from rolloutwatch_core.aggregate.names import Names
from rolloutwatch_core.formats import batch as wire
from rolloutwatch_core.formats.batch import Batch, Undecodable
from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.schema import coerce, limits
from rolloutwatch_core.schema.events import could_be_entry, origin_of, parse_entry
from rolloutwatch_core.schema.json_object import parse_object
from rolloutwatch_core.schema.sample import DEFAULT_RUN, Rejected
from rolloutwatch_core.state.admission import REAL_FROM_SAMPLES, Admission
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.folding import Share, fold_runs
from rolloutwatch_core.state.records import Change, Cursor, Key, decode_value, encode_value
from rolloutwatch_core.state.run_fold import RunFold
from rolloutwatch_core.state.settings import FoldConfig

PROBE_RUN = "rolloutwatch-doctor"
"""Its records move the cursor and leave no other trace."""

_BYTES_PER_FOLD = 12 * 2**20
_BATCH_OVERHEAD = 2000
"""These bound the memory of one fold, however well the records compressed."""
_REJECTIONS_KEPT = 20

log = logging.getLogger(__name__)


class Record(msgspec.Struct, gc=False):
    """A record of the samples topic: a batch, or one JSON sample or event."""

    offset: int
    arrival: float
    key: bytes | None
    value: bytes | None


class Partition:
    """`names` may be shared between partitions, to hold them to the caps together.

    With `keeps_rows`, the samples that it counts wait for `take_rows`, in batches of at most `most_row_bytes`.
    No other record's value is longer than `max_record_bytes`, which should be at least `limits.MAX_PACKED_BYTES`.
    """

    def __init__(
        self,
        config: FoldConfig,
        names: dict[str, Names] | None = None,
        error_messages: bool = True,
        *,
        keeps_rows: bool = False,
        most_row_bytes: int = limits.MAX_PACKED_BYTES,
        max_record_bytes: int = limits.MAX_STATE_RECORD_BYTES,
    ) -> None:
        self._max_record_bytes = max_record_bytes
        self.keeps_rows = keeps_rows
        self._most_row_bytes = min(most_row_bytes, limits.MAX_PACKED_BYTES)
        self._rows: list[Batch] = []
        self.cursor = Cursor()
        self._config = config
        self._names = {} if names is None else names
        self._error_messages = error_messages
        self._runs: dict[str, RunFold] = {}
        self._deletions: list[Change] = []
        self._admission = Admission()
        self._waiting: list[Arrival] = []
        self._waiting_bytes = 0

    def restore(self, stored: Mapping[Key, bytes]) -> None:
        """Take up where the records of the state topic left off. Raises `Undecodable`."""
        for key, packed in sorted(stored.items(), key=lambda pair: pair[0].kind not in ("cursor", "names")):
            value = decode_value(key.kind, packed)
            if key.kind == "cursor":
                self.cursor = value
            elif key.kind == "names":
                self._names[key.run] = Names(value)
            elif key.kind == "run":
                self._run(key.run).state = value
            elif key.kind == "sequences":
                self._run(key.run).sequences.pages[key.number] = value
            else:
                run = self._run(key.run)
                (run.steps_in_doubt if value.in_doubt else run.steps).open[value.key] = key.number, value

    def add_records(self, records: Iterable[Record]) -> None:
        """Take records in order of offset, and move the cursor past them. A bad one is counted and skipped.

        Each fold has a fixed cost for each run, so they wait until there are enough, or until results are wanted.
        """
        loose, second = Batcher(error_messages=self._error_messages), 0.0
        for record in records:
            offset, value = record.offset, record.value or b""
            self.cursor.offset = offset + 1
            try:
                if value.startswith(wire.MAGIC):
                    self._hold(Arrival(wire.decode_batch(value), record.arrival, offset), wire.expanded_size(value))
                else:
                    if abs(record.arrival - second) >= 1:  # JSON records of one second share a batch.
                        self._hold_all(loose, second)
                        second = record.arrival
                    self._add_json(loose, offset, record.key, value)
                    self._waiting_bytes += len(value)
            except Undecodable as error:
                self._reject(offset, error)
                if error.reason == "newer_format":
                    first, _ = self.cursor.unread.get(version := wire.version_of(value), (offset, offset))
                    self.cursor.unread[version] = first, offset + 1
        self._hold_all(loose, second)

    def replayable(self) -> tuple[int, int] | None:
        """The next range of offsets with batches that were too new for an earlier worker, and are not for this one."""
        version = self._replayable_version()
        return None if version is None else self.cursor.unread[version]

    def replay(self, records: Iterable[Record], position: int) -> None:
        """Take those batches out of the records of that range, which has now been read up to `position`."""
        if (version := self._replayable_version()) is None:
            return
        start, end = self.cursor.unread[version]
        offset = self.cursor.offset
        self.add_records(
            record
            for record in records
            if start <= record.offset < end and wire.version_of(record.value or b"") == version
        )
        self.cursor.offset = offset
        self.cursor.unread[version] = max(start, position), end
        if position >= end:
            del self.cursor.unread[version]

    def _replayable_version(self) -> int | None:
        return min((version for version in self.cursor.unread if version <= wire.VERSION), default=None)

    def _hold(self, arrival: Arrival, size: int) -> None:
        self._waiting.append(arrival)
        self._waiting_bytes += size + _BATCH_OVERHEAD
        if self._waiting_bytes >= _BYTES_PER_FOLD:
            self._fold_waiting()

    def _hold_all(self, batcher: Batcher, arrival: float) -> None:
        for batch in batcher.take_all():
            self._hold(Arrival(batch, arrival), len(batch.rows))

    def _fold_waiting(self) -> None:
        arrivals, self._waiting, self._waiting_bytes = self._waiting, [], 0
        self.add(arrivals)

    def _add_json(self, batcher: Batcher, offset: int, key: bytes | None, value: bytes) -> None:
        if len(value) > limits.MAX_BATCH_BYTES:
            raise Undecodable(f"the record is larger than {limits.MAX_BATCH_BYTES} bytes", "too_large")
        try:
            fields = parse_object(value)
        except ValueError as error:
            raise Undecodable(str(error)) from None
        if not could_be_entry(fields):
            raise Undecodable("a JSON object with no field of a sample")
        run = coerce.shorten(key.decode(errors="backslashreplace")) if key else DEFAULT_RUN
        origin = origin_of(fields)
        try:
            batcher.add(parse_entry(fields), run, origin)
        except Rejected as error:
            if fields.get("event") not in (None, "sample"):
                raise Undecodable(str(error)) from None
            named = fields.get("run")
            batcher.count_rejected(coerce.shorten(named) if named and isinstance(named, str) else run, 1, origin)
            self._note_rejection(offset, str(error))

    def add(self, arrivals: Iterable[Arrival]) -> None:
        by_run: defaultdict[str, list[Arrival]] = defaultdict(list)
        for arrival in arrivals:
            by_run[arrival.batch.run].append(arrival)
        by_run.pop(PROBE_RUN, None)
        overflow, refused = by_run.pop(limits.OTHER, []), 0
        shares = []
        for run, own in by_run.items():
            if run in self._names or self._admit(run, own, keep=by_run):
                shares.append(self._share(run, own))
            else:
                overflow += own
                refused += sum([arrival.batch.span for arrival in own])
        if overflow:
            shares.append(self._share(limits.OTHER, overflow))
            self._run(limits.OTHER).note_cap("run", refused)
        rows_within = self._most_row_bytes if self.keeps_rows else None
        self._rows += fold_runs(shares, self._config.window_seconds, self._reject, rows_within)

    def _share(self, name: str, arrivals: list[Arrival]) -> Share:
        run = self._run(name)
        return Share(run, run.unseen(arrivals, self._reject))

    def expire(self, now: float) -> None:
        """Close steps, and delete the runs that have been idle for as long as their steps are kept.

        `now` is a time before which every arrival has been folded.
        """
        self._fold_waiting()
        self.cursor.counted_until = now
        for run in list(self._runs.values()):
            if now - run.state.last_arrival >= self._config.history_seconds:
                self.delete_run(run.run)
            else:
                run.close_steps(now)

    def take_changes(self) -> list[Change]:
        """What changed since the last call, the cursor aside."""
        self._fold_waiting()
        changes, self._deletions = self._deletions, []
        for run in self._runs.values():
            changes += run.take_changes()
        return changes

    def take_rows(self) -> list[Batch]:
        """The samples counted since the last call, each once, with its names as capped and with a time.

        To be stored with the changes that were just taken, so that the rows equal the summaries.
        """
        self._fold_waiting()
        rows, self._rows = self._rows, []
        return rows

    def cursor_change(self, now: float) -> Change:
        """To be stored with the changes that were just taken."""
        assert not self._waiting
        self.cursor.committed_at = now
        return Change("state", Key("cursor"), encode_value(self.cursor))

    def _run(self, name: str) -> RunFold:
        if name not in self._runs:
            self._runs[name] = RunFold(
                name, self._names.get(name, Names()), self._config, self.cursor, self._max_record_bytes
            )
            if limits.OTHER in self._runs:  # What it sent before it had a name must not count again.
                for producer, bounds in self._runs[limits.OTHER].sequences.ending_in(f"/{name}").items():
                    self._runs[name].sequences.bounds(producer)[:] = bounds
        self._names.setdefault(name, self._runs[name].names)
        return self._runs[name]

    def _admit(self, name: str, arrivals: list[Arrival], keep: Mapping[str, object]) -> bool:
        """Whether a new run gets its own name. At the cap it takes an idle run's place, or earns one beyond the cap."""
        if len(self._names) < limits.MAX_RUNS:
            return True
        self._admission.note(name, sum([len(arrival.batch.ids) for arrival in arrivals]))
        leaving = self._admission.giving_way_to(name, self._runs.values(), keep, arrivals[-1].time)
        if leaving is None:
            return self._admission.has_earned_a_place(name, len(self._names))
        if (
            leaving.state.samples >= REAL_FROM_SAMPLES or self.cursor.evicted % 100 == 0
        ):  # Not a line for each of a flood.
            log.warning("the cap on runs is reached: idle run %r is deleted to make room for %r", leaving.run, name)
        self.cursor.evicted += 1
        self.delete_run(leaving.run)
        return True

    def lighten(self, most_bytes: int) -> None:
        """While open steps take more than this, close all but the groups of those that only their grace keeps open."""
        excess = sum([run.steps.size for run in self._runs.values()]) - most_bytes
        for run in self._runs.values():
            if excess > 0:
                excess -= run.steps.lighten()

    def release_steps(self, keep: int) -> None:
        """After `take_changes`, forget all but each run's `keep` most recently touched steps, and leave them open.

        A later sample starts a new segment, and readers merge the two, groups included.
        """
        for run in self._runs.values():
            run.steps.release(keep)

    def delete_run(self, name: str) -> None:
        if (run := self._runs.pop(name, None)) is not None:
            self._deletions += run.deletion()
            self._names.pop(name, None)

    def _reject(self, offset: int, error: Undecodable) -> None:
        self.cursor.rejected[error.reason] = self.cursor.rejected.get(error.reason, 0) + 1
        self._note_rejection(offset, str(error))

    def _note_rejection(self, offset: int, message: str) -> None:
        self.cursor.rejections = [*self.cursor.rejections[1 - _REJECTIONS_KEPT :], (offset, message)]
