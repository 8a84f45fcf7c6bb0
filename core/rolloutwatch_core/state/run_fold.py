"""One run's share of a partition: its state, its memory of duplicates and its open steps."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator

from rolloutwatch_core.aggregate.columns import Columns
from rolloutwatch_core.aggregate.names import Names
from rolloutwatch_core.aggregate.repacking import select_rows
from rolloutwatch_core.aggregate.stats import merge_maps
from rolloutwatch_core.aggregate.summary import NO_SOURCE, Signal, Slice, StepKey, Summary
from rolloutwatch_core.formats.batch import Undecodable
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.events import LateScore, Start
from rolloutwatch_core.state.attribution import IN_DOUBT, Arrival, Attributed, Pieces
from rolloutwatch_core.state.configs import Configs
from rolloutwatch_core.state.fitting import encode_run
from rolloutwatch_core.state.late_scores import admitted_scores, score_summaries
from rolloutwatch_core.state.open_steps import OpenSteps
from rolloutwatch_core.state.records import Change, Cursor, Key, encode_value
from rolloutwatch_core.state.run_state import RunState
from rolloutwatch_core.state.sequences import Sequences
from rolloutwatch_core.state.settings import FoldConfig

Reject = Callable[[int, Undecodable], None]
"""Takes the offset of a damaged record."""

_CAP_EFFECTS = {
    "run": "runs: it holds the samples of the runs past it",
    "signal": "signal names: more are counted as invalid",
    "group": "groups in a step: more are left out of the group metrics",
    "producer": "remembered producers: if the oldest send their samples again, those count twice",
    "heartbeat": "workers with heartbeats: the oldest are ignored",
    "record": "the size of its record: it is stored without some detail, and its counts stay exact",
}

log = logging.getLogger(__name__)


class RunFold:
    def __init__(
        self,
        run: str,
        names: Names,
        config: FoldConfig,
        cursor: Cursor,
        most_bytes: int = limits.MAX_STATE_RECORD_BYTES,
    ) -> None:
        self.run = run
        self.names = names
        self.state = RunState(first_segment=cursor.next_segment)
        self.sequences = Sequences()
        self.steps = OpenSteps(run, config, cursor, most_bytes)
        self.steps_in_doubt = OpenSteps(run, config, cursor, most_bytes, in_doubt=True)
        self._config = config
        self._most_bytes = most_bytes
        self._stored_names = len(names)
        self._state_changed = False

    def unseen(self, arrivals: list[Arrival], reject: Reject) -> list[Arrival]:
        """Notes their arrival, and returns what has not been counted before. `fold_runs` takes that."""
        self._state_changed = True
        times = [arrival.time for arrival in arrivals]
        self.state.note_arrival(min(times), max(times))
        fresh = []
        for arrival in arrivals:
            batch = arrival.batch
            if batch.producer:
                start, span = batch.sequence, batch.span
                # Producers number each run apart, and `other` mixes runs.
                producer = batch.producer if batch.run == self.run else f"{batch.producer}/{batch.run}"
                unseen = self.sequences.claim(producer, start, start + span)
                if len(unseen) != 1 or len(unseen[0]) != span:
                    rows = [number - start for part in unseen for number in part]
                    self.state.duplicates += len(batch.ids) - len(rows)
                    if not rows or not list(sound([arrival], reject)):
                        continue
                    arrival = Arrival(select_rows(batch, rows), arrival.time, arrival.offset)
            fresh.append(arrival)
        return fresh

    def attribute(self, pieces: Pieces, number: int, first_row: int, arrivals: list[Arrival]) -> Attributed:
        if self.run == limits.OTHER:  # It mixes runs.
            own = pieces.of_run(number)
            return Attributed([""] * (own.stop - own.start), {}, None)
        return pieces.attribute(
            number, first_row, arrivals, self.state.launches, lambda name: self.names.admit("attempt", [name])[0]
        )

    def add(
        self, arrivals: list[Arrival], summaries: dict[StepKey, Summary], attributed: Attributed
    ) -> list[LateScore]:
        """Takes the summaries of their samples, and all else that they hold. Returns their late scores."""
        for summary in summaries.values():
            for part in summary.sources.values():
                if part.invalid:
                    self.state.invalid = merge_maps(self.state.invalid, part.invalid)
        summaries = merge_maps(summaries, self._add_events(arrivals, attributed.events))
        scores = list(admitted_scores(arrivals, self.names))
        summaries = merge_maps(summaries, score_summaries(scores))
        self._add_steps(merge_maps(summaries, self._signals(arrivals, attributed.events)), attributed.outcome)
        while self.names.refused:
            self.note_cap(*self.names.refused.popitem())
        return scores

    def close_steps(self, now: float) -> None:
        """What is still in doubt by then joins its launch first, so that its groups meet their siblings."""
        touched = max([segment.touched for _, segment in self.steps_in_doubt.open.values()], default=now)
        if now - touched >= self._config.close_idle_seconds and (host := self.state.launches.give_up()) is not None:
            self.state.configs = self.state.configs.renamed(IN_DOUBT, host)
            self.steps.add(self.steps_in_doubt.empty(), touched)
            self._state_changed = True
        self.steps.close(now)
        self.steps_in_doubt.close(now)

    @property
    def host(self) -> str:
        """The attempt under which what is in doubt counts for now."""
        doubt = self.state.launches.doubt
        return self.names.admit("attempt", [doubt.host])[0] if doubt else ""

    def add_configs(self, arrivals: list[Arrival], columns: Columns, row: int, outcome: str | None) -> None:
        """Their samples begin at that row."""
        configs, attempts, steps = self.state.configs, columns.labels["attempt"], columns["step"]
        if outcome is not None:
            configs = configs.renamed(IN_DOUBT, outcome)
        for arrival in arrivals:
            batch = arrival.batch
            for event in batch.added.configs:
                configs += Configs.of(event, batch.producer, arrival.time)
            if configs.marks and batch.ids and configs.awaits(batch.producer):
                configs = configs.followed_by(batch.producer, attempts.names[attempts.codes[row]], int(steps[row]))
            row += len(batch.ids)
        self.state.configs = configs

    def _add_steps(self, summaries: dict[StepKey, Summary], outcome: str | None) -> None:
        if outcome is not None:
            decided = {key._replace(attempt=outcome): part for key, part in self.steps_in_doubt.empty().items()}
            summaries = merge_maps(decided, summaries)
        keys = [key for key in summaries if key.attempt == IN_DOUBT]
        in_doubt = {key._replace(attempt=self.host): summaries.pop(key) for key in keys}
        self.steps_in_doubt.add(in_doubt, self.state.last_arrival)
        self.note_cap("group", self.steps.add(summaries, self.state.last_arrival))

    def _add_events(self, arrivals: list[Arrival], attempts: dict[int, str]) -> dict[StepKey, Summary]:
        """Returns the starts, as summaries of their steps."""
        starts: dict[StepKey, Counter[str]] = {}
        for arrival in arrivals:
            batch = arrival.batch
            if not (batch.events or batch.rejected or batch.lost):
                continue
            self.state.rejected += batch.rejected
            if batch.lost:
                self.state.lost = merge_maps(self.state.lost, {str(why): count for why, count in batch.lost.items()})
            for event in batch.events:
                if isinstance(event, Start):
                    attempt = attempts.get(id(event)) or self.names.admit("attempt", [event.attempt or ""])[0]
                    [split] = self.names.admit("split", [event.split])
                    [source] = self.names.admit("source", [event.source or NO_SOURCE])
                    starts.setdefault(StepKey(attempt, split, event.step), Counter())[source] += event.count
                else:
                    self.state.add_event(event, batch.producer, arrival.time)
        self.note_cap("heartbeat", self.state.drop_dead_pulses())
        return {
            key: Summary({source: Slice(started=count) for source, count in counts.items()})
            for key, counts in starts.items()
        }

    def _signals(self, arrivals: list[Arrival], attempts: dict[int, str]) -> dict[StepKey, Summary]:
        """A name past the cap is counted as invalid: under `other`, unrelated numbers would replace each other."""
        steps: dict[StepKey, dict[str, Signal]] = {}
        for arrival in arrivals:
            for event in arrival.batch.added.signals:
                time = arrival.time if event.time is None else event.time
                admitted = zip(event.values.items(), self.names.admit("signal", event.values), strict=True)
                signals = {name: Signal(time, value) for (name, value), known in admitted if name == known}
                if invalid := event.invalid + len(event.values) - len(signals):
                    self.state.invalid = merge_maps(self.state.invalid, {"signals": invalid})
                if signals:
                    attempt = attempts.get(id(event)) or self.names.admit("attempt", [event.attempt or ""])[0]
                    key = StepKey(attempt, self.names.admit("split", [event.split])[0], event.step)
                    steps[key] = merge_maps(steps.get(key, {}), signals)
                self.state.note_signals(event.time, arrival.time)
        return {key: Summary(signals=signals) for key, signals in steps.items()}

    def note_cap(self, cap: str, times: int) -> None:
        if times:
            if cap not in self.state.capped:
                log.warning(
                    "run %r reached the cap on %s",
                    self.run,
                    _CAP_EFFECTS.get(cap) or f"{cap} names: more count as `other`",
                )
            self.state.capped = merge_maps(self.state.capped, {cap: times})

    def take_changes(self) -> Iterator[Change]:
        yield from self.steps_in_doubt.take_changes()
        yield from self.steps.take_changes()
        if not self._state_changed:
            return
        for number in sorted(self.sequences.changed):
            page = self.sequences.pages[number]
            while len(value := encode_value(page)) > self._most_bytes:
                self.sequences.shrink(number)
            yield Change("state", Key("sequences", number, self.run), value)
        self.note_cap("producer", self.sequences.forgotten)
        value, is_cut = encode_run(self.state, self._most_bytes)
        if is_cut:
            self.note_cap("record", 1)
            value, _ = encode_run(self.state, self._most_bytes)
        yield Change("state", Key("run", 0, self.run), value)
        if len(self.names) != self._stored_names:
            yield Change("state", Key("names", 0, self.run), encode_value(self.names.known))
        self.sequences.changed, self.sequences.forgotten = set(), 0
        self._state_changed, self._stored_names = False, len(self.names)

    def deletion(self) -> Iterator[Change]:
        yield from self.steps_in_doubt.deletion()
        yield from self.steps.deletion()
        pages = [Key("sequences", number, self.run) for number in self.sequences.pages]
        for key in (Key("names", 0, self.run), *pages, Key("run", 0, self.run)):
            yield Change("state", key, None)


def sound(arrivals: list[Arrival], reject: Reject) -> Iterator[Arrival]:
    """Finds the damaged batches by halving, so that one of them costs its neighbours little."""
    try:
        Columns.of([arrival.batch for arrival in arrivals])
    except Undecodable as error:
        if len(arrivals) == 1:
            reject(arrivals[0].offset, error)
        else:
            yield from sound(arrivals[: len(arrivals) // 2], reject)
            yield from sound(arrivals[len(arrivals) // 2 :], reject)
    else:
        yield from arrivals
