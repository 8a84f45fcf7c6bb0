"""Merges the records of every partition into runs. Replicas that read the same records hold the same runs."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from rolloutwatch_core.aggregate.summary import StepKey
from rolloutwatch_core.runs.merged_states import MergedStates
from rolloutwatch_core.runs.steps import Place, Step
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.state.records import Cursor, Key, Segment, decode_value
from rolloutwatch_core.state.run_state import RunState


class Reading(NamedTuple):
    """What a feed of files knows of a run, and its records do not."""

    at: float = 0.0
    """When it last read something new. Arrivals say when that was written, which may be long before."""
    is_live: bool = True
    """See `RunView.is_live`."""


class IndexedRun:
    def __init__(self, name: str) -> None:
        self.name = name
        self.states = MergedStates()
        self.steps: dict[StepKey, Step] = {}
        self.reading = Reading()
        self._view: RunView | None = None

    def view(self) -> RunView | None:
        if self._view is None and self.states:
            state = self.states.total()
            state = replace(state, last_arrival=max(state.last_arrival, self.reading.at))
            self._view = RunView(self.name, state, self.steps.values(), self.states, is_live=self.reading.is_live)
        return self._view

    def changed(self) -> None:
        self._view = None

    def put(self, place: Place, segment: Segment) -> None:
        """An open segment stays until its closed version arrives, and never replaces that."""
        step = self.steps.get(segment.key)
        segments = step.segments if step else {}
        held = segments.get(place)
        if held is None or not held.closed:
            if not (step and step.close_with(place, segment)):
                self.steps[segment.key] = Step({**segments, place: segment})
            self.changed()

    def discard(self, unwanted: Callable[[str, int, Segment], bool]) -> None:
        for key, step in list(self.steps.items()):
            kept = {place: segment for place, segment in step.segments.items() if not unwanted(*place, segment)}
            if len(kept) < len(step.segments):
                self.changed()
                del self.steps[key]
                if kept:
                    self.steps[key] = Step(kept)


class RunIndex:
    """Not safe for threads; `Monitor` guards it. The methods that change it are those that a store extends."""

    def __init__(self) -> None:
        self.cursors: dict[str, Cursor] = {}
        self.runs: dict[str, IndexedRun] = {}
        self._runs_in: dict[str, set[str]] = {}

    def apply(self, partition: str, key: Key, value: bytes | None) -> None:
        """Take a record of the state or steps topic. Raises `Undecodable`."""
        if value is None:
            if key.kind == "run":
                self._forget(key.run, partition)
        elif key.kind == "cursor":
            self.cursors[partition] = decode_value(key.kind, value)
        elif key.kind == "segment":
            segment = decode_value(key.kind, value)
            run = self._run(key.run, partition)
            if key.number >= run.states.first_segment(partition):
                self._put(run, (partition, key.number), segment, value)
        elif key.kind == "run":
            state: RunState = decode_value(key.kind, value)
            run = self._run(key.run, partition)
            if partition not in run.states and state.first_segment:
                self._discard(run, partition, below=state.first_segment)
            run.states.put(partition, value, state)
            run.changed()

    def note(self, name: str, reading: Reading) -> None:
        if (run := self.runs.get(name)) is not None:
            run.reading = reading
            run.changed()

    def drop_partition(self, partition: str) -> None:
        self.cursors.pop(partition, None)
        for name in list(self._runs_in.get(partition, ())):
            self._forget(name, partition)
        self._runs_in.pop(partition, None)

    def drop_history(self, before: float) -> None:
        """Forget closed steps as the steps topic does, so that an old replica agrees with a new one."""
        for name, run in list(self.runs.items()):
            run.discard(lambda _, __, segment: segment.closed and segment.touched < before)
            if not run.states and not run.steps:
                self._delete(name)

    def run_names(self) -> list[str]:
        return sorted(name for name, run in self.runs.items() if run.states)

    def view(self, name: str) -> RunView | None:
        return self.runs[name].view() if name in self.runs else None

    def _run(self, name: str, partition: str) -> IndexedRun:
        self._runs_in.setdefault(partition, set()).add(name)
        if name not in self.runs:
            self.runs[name] = IndexedRun(name)
        return self.runs[name]

    def _put(self, run: IndexedRun, place: Place, segment: Segment, record: bytes) -> None:
        run.put(place, segment)

    def _discard(self, run: IndexedRun, partition: str, below: float) -> None:
        run.discard(lambda owner, number, _: owner == partition and number < below)

    def _delete(self, name: str) -> None:
        del self.runs[name]

    def _forget(self, name: str, partition: str) -> None:
        self._runs_in.get(partition, set()).discard(name)
        if (run := self.runs.get(name)) is not None:
            run.states.remove(partition)
            self._discard(run, partition, below=float("inf"))
            run.changed()
            if not run.states and not run.steps:
                self._delete(name)
