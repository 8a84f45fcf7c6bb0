"""The table of segments: every step that the store holds, whether or not it is in memory too."""

import os
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from rolloutwatch_core.aggregate.summary import StepKey, Summary
from rolloutwatch_core.runs.steps import Place, Shelved, Step
from rolloutwatch_core.state.records import Segment, decode_value
from rolloutwatch_store.database import Database

_PLACE = "run = ? AND partition = ? AND number = ?"
_OLD = "FROM segments INDEXED BY segments_by_age WHERE closed AND touched < ?"
_FACTS = "partition, number, attempt, split, step, samples, started, touched, closed, checksum"


class Held(NamedTuple):
    samples: int
    closed: bool


class _OnDisk(Shelved, frozen=True, gc=False, kw_only=True):
    table: "Segments"
    run: str
    place: Place

    def summary(self) -> Summary:
        """One that has expired since its step was listed keeps just its counts."""
        segment = self.table.load(self.run, self.place)
        return segment.summary() if segment else Summary.of_counts(self.samples, self.started)


class Segments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def held(self, run: str, place: Place) -> Held | None:
        query = f"SELECT samples, closed FROM segments WHERE {_PLACE}"
        return next(map(Held._make, self._database.read(query, run, os.fsencode(place[0]), place[1])), None)

    def save(self, run: str, place: Place, segment: Segment, record: bytes) -> None:
        where = run, os.fsencode(place[0]), place[1]
        facts = *segment.key, segment.samples, segment.started, segment.touched, segment.closed, crc32(segment.packed)
        self._database.put("segments", *where, *facts, record)

    def load(self, run: str, place: Place) -> Segment | None:
        found = self._database.records(
            f"SELECT record FROM segments WHERE {_PLACE}", run, os.fsencode(place[0]), place[1]
        )
        return decode_value("segment", found[0][0]) if found else None

    def runs(self) -> Iterator[str]:
        query, run = "SELECT min(run) FROM segments WHERE run >= ?", ""
        while (found := self._database.read(query, run)) and found[0][0] is not None:
            yield found[0][0]
            run = found[0][0] + "\0"

    def in_memory(self, run: str, step: Step) -> Step | None:
        loaded = {place: segment for place in step.segments if (segment := self.load(run, place))}
        return Step(loaded) if loaded else None

    def steps(self, run: str, from_step: int = 0) -> list[Step]:
        """Their summaries stay on disk."""
        return self._steps(run, "step >= ?", from_step)

    def steps_above(self, run: str, floors: dict[tuple[str, str], int]) -> list[Step]:
        """`floors` has a step for some of the attempts and splits."""
        steps, after = [], ("", "")
        query = "SELECT attempt, split FROM segments WHERE run = ? AND (attempt, split) >= (?, ?) ORDER BY 1, 2 LIMIT 1"
        while found := self._database.read(query, run, *after):  # It hops through the index, whatever lies between.
            [track] = found
            steps += self._steps(run, "attempt = ? AND split = ? AND step > ?", *track, floors.get(track, -1))
            after = track[0], track[1] + "\0"
        return steps

    def discard(self, run: str, partition: str, below: float) -> bool:
        """Whether there were any."""
        where, values = "run = ? AND partition = ? AND number < ?", (run, os.fsencode(partition), below)
        if found := self._database.read(f"SELECT 1 FROM segments WHERE {where} LIMIT 1", *values):
            self._database.write(f"DELETE FROM segments WHERE {where}", *values)
        return bool(found)

    def first_steps(self, run: str) -> dict[str, int]:
        return dict(self._database.read("SELECT split, min(step) FROM segments WHERE run = ? GROUP BY 1", run))

    def expiring(self, before: float) -> dict[str, dict[str, int]]:
        """By run and split, the last step that `expire` would take."""
        steps: dict[str, dict[str, int]] = {}
        for run, split, step in self._database.read(f"SELECT run, split, max(step) {_OLD} GROUP BY 1, 2", before):
            steps.setdefault(run, {})[split] = step
        return steps

    def expire(self, before: float) -> None:
        self._database.write(f"DELETE {_OLD}", before)

    def thin_out(self, run: str, attempt: str, split: str, last_step: int) -> None:
        """Deletes the older half of the steps up to this one."""
        where, values = "run = ? AND attempt = ? AND split = ? AND step <= ?", (run, attempt, split)
        for (middle,) in self._database.read(f"SELECT avg(step) FROM segments WHERE {where}", *values, last_step):
            self._database.write(f"DELETE FROM segments WHERE {where}", *values, middle)

    def _steps(self, run: str, condition: str, *values: object) -> list[Step]:
        by_key: dict[StepKey, dict[Place, Segment]] = {}
        names: dict[bytes, str] = {}
        query = f"SELECT {_FACTS} FROM segments WHERE run = ? AND {condition}"
        for partition, number, attempt, split, step, *facts, closed, checksum in self._database.read(
            query, run, *values
        ):
            key = StepKey(attempt, split, step)
            place = names.get(partition) or names.setdefault(partition, os.fsdecode(partition)), number
            samples, started, touched = facts
            by_key.setdefault(key, {})[place] = _OnDisk(
                key, samples, started, touched, bool(closed), b"", checksum=checksum, table=self, run=run, place=place
            )
        return [Step(segments) for segments in by_key.values()]
