"""The rows that a question is about, as SQL."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from rolloutwatch_core.config import Config
from rolloutwatch_core.query.attempts import timeline_as_of
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.schema import limits
from rolloutwatch_store.rows.catalog import File
from rolloutwatch_store.rows.engine import Session
from rolloutwatch_store.rows.late_scores import scores_by_place, with_scores
from rolloutwatch_store.rows.request import Span
from rolloutwatch_store.rows.rows import Snapshot
from rolloutwatch_store.rows.table import ROLLUPS, as_of_today
from rolloutwatch_store.rows.writer import path_of

GROUP = """coalesce(CASE WHEN "group" IS NOT NULL THEN hash(attempt, step, source, "group") END, hash(place))"""
"""The same for siblings. A rollout without a group is one by itself."""

_FILE_PLACES = 2**32
"""A row's `place` is its file's index times this, plus its number in the file."""
_STRETCHES = 8
_BLOCK_ROWS = 64


@dataclass(frozen=True)
class Scope:
    """None stands for every split, source or step. The source or attempt "" is that of the samples without one."""

    session: Session
    snapshot: Snapshot
    view: RunView
    config: Config
    split: str | None = None
    source: str | None = None
    span: Span | None = None
    attempts: Literal["current", "all"] = "current"
    attempt: str | None = None
    """Just this attempt's steps and rows, abandoned or not."""
    as_of: str | None = None
    """The run as it stood at the end of this attempt, before any later one went back over its steps."""
    stretches: Sequence[Span] = ()
    """Of a sample: the parts of the span that it takes."""
    one_in: int = 1
    shows_signed_urls: bool = False
    notes: list[str] = field(default_factory=list)
    """What the answer should say of its limits. Scopes that derive from one another share them."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def never_sent(self, name: str, example: str) -> None:
        self.note(f"These rollouts have no `{name}`. Send it, as in rw.emit(..., {name}={example}).")

    @cached_property
    def timeline(self) -> list[Step]:
        """The split's steps that have samples or curves, within the span or not."""
        split = self.split or ""
        if self.attempt is not None:
            steps = [step for step in self.view.history.get(split, []) if step.attempt == self.attempt]
        elif self.attempts == "all":
            steps = sorted(self.view.history.get(split, []), key=lambda step: step.step)
        else:
            steps = self._timelines.get(split, [])
        return [step for step in steps if step.weight]

    @cached_property
    def steps(self) -> list[Step]:
        return [step for step in self.timeline if self.span is None or self.span[0] <= step.step <= self.span[1]]

    @cached_property
    def _timelines(self) -> dict[str, list[Step]]:
        if self.as_of is None:
            return self.view.timelines
        return {split: timeline_as_of(self.view, split, self.as_of) for split in self.view.history}

    @property
    def ends(self) -> list[int] | None:
        return [self.steps[0].step, self.steps[-1].step] if self.steps else None

    def lineage(self) -> "Scope":
        """With the steps of earlier attempts that led up to its own."""
        return self if self.attempt is None else replace(self, attempt=None, as_of=self.attempt)

    def before(self, count: int) -> "Scope | None":
        """This many steps that led up to its first, whichever attempt ran them."""
        past = self.lineage()
        first = self.steps[0].step if self.steps and self.attempt is not None else self.span[0] if self.span else 0
        earlier = [step.step for step in past.timeline if step.step < first][-count:]
        return replace(past, span=(earlier[0], earlier[-1]), stretches=(), one_in=1) if earlier else None

    def sample(self, rows: int, whole_steps: bool = False) -> "Scope":
        """About this many rows, in stretches of steps spread evenly over the span, the last step included."""
        steps, total = self.steps, sum(step.samples for step in self.steps)
        if total <= rows:
            return self
        taken = max(1, len(steps) * rows // total)
        count = min(_STRETCHES, taken)
        starts = [(len(steps) - taken // count) * part // (count - 1) for part in range(count)] if count > 1 else []
        parts = [steps[start : start + taken // count] for start in starts] or [steps[-1:]]
        one_in = 1 if whole_steps else max(1, sum(step.samples for part in parts for step in part) // rows)
        self.note(
            f"Steps {steps[0].step}–{steps[-1].step} hold {total:,} rollouts, so their figures are estimated from a "
            "sample spread over them. Ask for fewer steps to get exact ones."
        )
        return replace(self, stretches=[(part[0].step, part[-1].step) for part in parts], one_in=one_in)

    @cached_property
    def files(self) -> list[File]:
        """Those that may hold its steps, newest first as most lists are. Never none: a query needs the columns."""
        return self._overlapping(self.snapshot.files) or self.snapshot.files[-1:]

    def _overlapping(self, files: Sequence[File]) -> list[File]:
        spans = self.stretches or [self.span or (0, limits.MAX_STEP)]
        return [f for f in files[::-1] if any(first <= f.last_step and f.first_step <= last for first, last in spans)]

    def _placed(self, files: list[File], condition: str) -> str:
        source = self.session.parquet([path_of(self.snapshot.folder, file) for file in files], numbered=True)
        place = f"file_index::BIGINT * {_FILE_PLACES} + file_row_number"
        return as_of_today(f"SELECT *, {place} AS place FROM {source} WHERE {condition}")

    def _as_sent(self) -> str:
        thinned = f"AND file_row_number // {_BLOCK_ROWS} % {self.one_in} = 0" if self.one_in > 1 else ""
        return self._placed(self.files, f"{self._condition()} {thinned}")

    @cached_property
    def _scores(self) -> str | None:
        if not (files := self._overlapping(self.snapshot.scores)):
            return None
        return self.session.keep(scores_by_place(self._as_sent(), self._placed(files, "true")))

    def rows(self) -> str:
        return with_scores(self._as_sent(), self._scores)

    def count(self) -> int:
        return int(self.session.row(f"SELECT count(*) AS n FROM {self.rows()}")["n"])

    def rows_at(self, places: Sequence[int]) -> str:
        """Reads only the row groups that hold these places of `rows`."""
        numbers: defaultdict[int, list[int]] = defaultdict(list)
        for place in places:
            numbers[place // _FILE_PLACES].append(place % _FILE_PLACES)
        parts = [
            f"""SELECT *, {index * _FILE_PLACES}::BIGINT + file_row_number AS place
            FROM {self.session.parquet([path_of(self.snapshot.folder, self.files[index])], numbered=True)}
            WHERE file_row_number IN ({", ".join(map(str, own))})"""
            for index, own in numbers.items()
        ]
        return with_scores(as_of_today(" UNION ALL BY NAME ".join(parts)), self._scores)

    def rollup(self, name: str) -> str:
        """One of `ROLLUPS`. A step's sums may come in several parts. What is not stored is summed once, here."""
        if self._scores:
            return self.session.keep(ROLLUPS[name].format(rows=self.rows()))
        folder, parts = self.snapshot.folder, []
        if stored := [path_of(folder, file, name) for file in self.files if file.is_full]:
            parts.append(f"SELECT * FROM {self.session.parquet(stored)}")
        if small := [path_of(folder, file) for file in self.files if not file.is_full]:
            rows = f"(FROM {self.session.parquet(small)} WHERE {self._condition()})"
            parts.append(f"FROM {self.session.keep(ROLLUPS[name].format(rows=rows))}")
        return f"(FROM ({' UNION ALL '.join(parts)}) WHERE {self._condition()})"

    def _condition(self) -> str:
        bind, conditions = self.session.bind, ["true"]
        if self.split is not None:
            conditions.append(f"split = {bind(self.split)}")
        if self.source is not None:
            conditions.append(f"source = {bind(self.source)}" if self.source else "source IS NULL")
        if self.span:
            conditions.append(f"step BETWEEN {bind(self.span[0])} AND {bind(self.span[1])}")
        if spans := self.stretches:
            conditions.append(" OR ".join(f"step BETWEEN {bind(first)} AND {bind(last)}" for first, last in spans))
        if self.attempt is not None:
            conditions.append(f"attempt = {bind(self.attempt)}" if self.attempt else "attempt IS NULL")
        elif self.attempts == "current":
            conditions.append(f"NOT {self.abandoned()}")
        return " AND ".join(f"({condition})" for condition in conditions)

    def abandoned(self) -> str:
        """Whether a row is of a step from before which a later attempt resumed."""
        bind, cases = self.session.bind, []
        attempts = self.view.state.attempts
        for split, timeline in self._timelines.items() if len(attempts) > 1 else ():
            last = {step.attempt: step.step for step in timeline}
            if older := [attempt for attempt in attempts if timeline and attempt != timeline[-1].attempt]:
                ends = bind([last.get(attempt, -1) for attempt in older])
                end = f"{ends}[list_position({bind(older)}, coalesce(attempt, ''))]"
                cases.append(f"split = {bind(split)} AND coalesce(step > {end}, false)")
        return f"({' OR '.join(cases) or 'false'})"
