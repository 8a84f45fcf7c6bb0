"""Answers questions from the rows. The routes, the commands, the offline report and Python all ask here."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from rolloutwatch_core.checks.findings import Finding
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.schema.sample import DEFAULT_SPLIT
from rolloutwatch_store.rows import effort, outcomes, rollouts, tasks
from rolloutwatch_store.rows.changes import changes
from rolloutwatch_store.rows.conversation import HIDDEN, NO_PAGE, transcript_document
from rolloutwatch_store.rows.curve_changes import curve_changes
from rolloutwatch_store.rows.engine import Engine, Unavailable
from rolloutwatch_store.rows.filters import UNNAMED, named
from rolloutwatch_store.rows.parameters import refuse_unknown
from rolloutwatch_store.rows.phrases import sources_of
from rolloutwatch_store.rows.request import BadRequest, Document, NotFound, Request
from rolloutwatch_store.rows.rows import Rows, Snapshot
from rolloutwatch_store.rows.scope import Scope
from rolloutwatch_store.rows.sides import at_the_chief_incident, sides
from rolloutwatch_store.rows.texts import Querying, Texts
from rolloutwatch_store.rows.transcripts import Transcripts
from rolloutwatch_store.rows.writer import copy_to

_WITHOUT_ROWS: dict[str, Document] = {
    "rollouts": {"total": 0, "offset": 0, "rollouts": []},
    "conversations": {"total": 0, "offset": 0, "rollouts": []},
    "rollout": {"rollout": None, "siblings": []},
    "transcript": NO_PAGE | {"problem": "This rollout's row is not kept."},
    "errors": {"total": 0, "patterns": 0, "errors": []},
    "tasks": {"total": 0, "offset": 0, "classes": {}, "class_token_shares": {}, "solved": "", "tasks": []},
    "tools": {"tools": []},
    "time": {"duration": None, "timings": [], "stragglers": None},
    "why": {
        **dict.fromkeys(("against", "sides", "attempts", "settings")),
        "samples": {"before": 0, "after": 0},
        "changes": [],
        "conversations": {"before": 0, "after": 0},
        "phrases": [],
    },
}
QUESTIONS = ("runs", *_WITHOUT_ROWS)

_CHOOSE_SIDES = ("steps", "against", "against_run", "against_attempt", "finding")
_LAG_SECONDS = 30
_ONLY_CURVES = "Only the trainer's curves are known of this split, so it has no rollouts to show."
_OFF = "No rows are kept. To keep them, leave out --no-rows, and `enabled = false` under [rows] in the configuration."


class Explorer:
    """Without `transcripts` it shows no conversation, and no signed URL.

    `seconds` replaces the configured limit on a question.
    """

    def __init__(
        self,
        rows: Rows | None,
        monitor: Monitor,
        transcripts: Transcripts | None = None,
        seconds: float | None = None,
    ) -> None:
        self._rows, self._monitor, self._transcripts = rows, monitor, transcripts
        self._seconds = seconds or monitor.config.rows.query_seconds
        self._texts = Texts(transcripts, self._seconds) if transcripts else None
        self.shows_text = transcripts is not None
        self._scope = partial(Scope, shows_signed_urls=self.shows_text)

    def answer(self, question: str, parameters: Mapping[str, str]) -> Document:
        """docs/api.md has the questions and their parameters. Raises `BadRequest` and `Unavailable`."""
        refuse_unknown(question, parameters)
        if question == "runs":
            return {"runs": [{"run": view.name, "splits": _splits(view)} for view in self._monitor.views()]}
        request = Request(parameters)
        view = self._view(request.get("run", ""))
        split, span = _split(view, request), request.span("steps")
        answer = {"run": view.name, "split": split, "steps": span and list(span), **_WITHOUT_ROWS[question]}
        if (rows := self._rows) is None:
            return {**answer, "notes": [_OFF]}
        finding = self._finding(view, request["finding"]) if request.get("finding") else None
        split = (finding and finding.split) or split
        other = self._view(request["against_run"]) if request.get("against_run") else view
        with rows.reading(view.name, self._seconds / 2) as own, rows.reading(other.name, self._seconds / 2) as others:
            notes = list(dict.fromkeys([*_gaps(rows, view, own), *_gaps(rows, other, others)]))
            has_curves = split in view.curve_splits | other.curve_splits
            if has_curves and question != "why":
                return {**answer, "notes": [_ONLY_CURVES]}
            if not (has_curves or (own.files and others.files)):
                return {**answer, "notes": notes}
            is_open = question == "why" and not any(map(request.get, _CHOOSE_SIDES))
            findings = self._findings(view) if is_open else []  # Before the session, for which suspects would wait.

            @contextmanager
            def querying() -> Iterator[Scope]:
                with rows.engine.session(self._seconds) as session:
                    scope = self._scope(session, own, view, self._monitor.config, split, notes=notes)
                    scope = at_the_chief_incident(_as_asked(scope, request, finding), findings)
                    answer.update(split=scope.split, steps=scope.ends, **_attempt(scope))
                    yield scope

            if question == "why":
                found = self._why(querying, request, other, others)
            else:
                found = self._ask(question, querying, request, finding)
        return {**answer, **found, "notes": notes}

    def _ask(self, question: str, querying: Querying, request: Request, finding: Finding | None) -> Document:
        if question == "conversations" or (question == "rollouts" and request.get("text")):
            if self._texts is None:
                raise BadRequest(HIDDEN.rstrip("."))
            ask = self._texts.matching if question == "rollouts" else self._texts.conversations
            return ask(querying, request, finding)
        with querying() as scope:
            if question != "transcript":
                return _ask(question, scope, request, finding)
            rollout = rollouts.find(scope, request)[1]
        return transcript_document(self._transcripts, rollout, request, self._monitor.config.scanners)

    def _why(self, querying: Querying, request: Request, other: RunView, its_rows: Snapshot) -> Document:
        with querying() as scope:
            before, after = sides(scope, request, replace(scope, snapshot=its_rows, view=other))
            baseline = {"run": before.view.name, "steps": before.ends, **_attempt(before)}
            found = {"steps": after.ends, **_attempt(after), "against": baseline}
            if scope.split in scope.view.curve_splits | other.curve_splits:
                return found | curve_changes(before, after)
            found |= changes(before, after)
            sources = (sources_of(before), sources_of(after)) if self._texts else ((), ())
        return found | self._texts.phrases(*sources) if self._texts and all(sources) else found

    def _view(self, run: str) -> RunView:
        if (view := self._monitor.view(run)) is None:
            raise NotFound(f"no run is called {run!r}")
        return view

    def _findings(self, view: RunView) -> list[Finding]:
        return self._monitor.judge(view, self._clock()).diagnosis.findings

    def _finding(self, view: RunView, identity: str) -> Finding:
        for finding in self._findings(view):
            if finding.id == identity:
                return finding
        raise NotFound(f"this run has no finding {identity!r}")

    def _clock(self) -> float | None:
        return None if self._seconds == float("inf") else time.time()

    @contextmanager
    def exported(self, run: str) -> Iterator[tuple[Path, list[str]]]:
        """A Parquet file of all of a run's rows, abandoned ones too, and the notes that go with it."""
        view = self._view(run)
        if (rows := self._rows) is None:
            raise Unavailable(_OFF)
        with rows.reading(run, float("inf")) as snapshot:
            notes = list(_gaps(rows, view, snapshot))
            if not snapshot.files:
                raise NotFound(" ".join(notes) or f"the run {run!r} has no rollouts")
            path = rows.folder / f"{secrets.token_hex(16)}.parquet"
            engine = Engine(rows.folder, rows.config.memory_bytes, 1, rows.spill_bytes)  # It may take a minute.
            try:
                with engine.session() as session:
                    scope = self._scope(session, snapshot, view, self._monitor.config, attempts="all")
                    columns = f"{rollouts.shown(scope)}, {scope.abandoned()} abandoned"
                    copy_to(session, f"SELECT {columns} FROM {scope.rows()}", path)
                engine.close()
                yield path, notes
            finally:
                engine.close()
                path.unlink(missing_ok=True)


def _as_asked(scope: Scope, request: Request, finding: Finding | None) -> Scope:
    """An attempt that is named is shown whole, even where a later one has gone back over its steps."""
    if finding and finding.split:
        scope = outcomes.scope_of(scope, finding)
    source = "" if request.get("source") == "" else named(request, "source")
    attempt, known = named(request, "attempt"), scope.view.state.attempts
    if attempt is not None and attempt not in known:
        names = ", ".join(name or UNNAMED for name in list(known)[-10:])
        scope.note(f"The run {scope.view.name} has no attempt {request['attempt']}. It has {names or 'none'}.")
    return replace(
        scope,
        span=request.span("steps") or scope.span,
        source=scope.source if source is None else source,
        attempt=attempt,
    )


def _ask(question: str, scope: Scope, request: Request, finding: Finding | None) -> Document:
    if question == "rollout":
        return rollouts.rollout(scope, request)
    if not scope.steps:
        scope.note(f"The split {scope.split} has no samples in these steps.")
    if question == "rollouts":
        return {name: value for name, value in rollouts.rollouts(scope, request, finding).items() if name != "places"}
    views = {"errors": rollouts.errors, "tasks": tasks.tasks, "tools": effort.tools, "time": effort.time}
    return views[question](scope, request)


def _splits(view: RunView) -> list[str]:
    return sorted({*view.state.totals, *view.curve_splits})


def _split(view: RunView, request: Request) -> str:
    splits = _splits(view)
    if not (split := request.get("split")):
        return DEFAULT_SPLIT if DEFAULT_SPLIT in splits or not splits else splits[0]
    if split not in splits and split not in view.timelines:
        raise NotFound(f"the run {view.name!r} has no split {split!r}; it has {', '.join(splits)}")
    return split


def _attempt(scope: Scope) -> Document:
    """The attempt that an answer's links must name to reach the same rollouts, if they must name one."""
    if scope.attempt is not None:
        return {"attempt": scope.attempt or UNNAMED}
    is_past = scope.as_of is not None and scope.steps and scope.steps != replace(scope, as_of=None).steps
    return {"attempt": scope.steps[-1].attempt or UNNAMED} if is_past else {}


def _gaps(rows: Rows, view: RunView, snapshot: Snapshot) -> Iterator[str]:
    """Why the rows are fewer than the samples that were counted, if they are."""
    kept, counted = sum(file.rows for file in snapshot.files), view.state.samples
    why = rows.absent or rows.problem
    is_arriving = kept and not (why or snapshot.has_expired) and time.time() - view.state.last_arrival < _LAG_SECONDS
    newest = sum(step.samples for steps in view.timelines.values() for step in steps[-2:])
    if counted - kept <= (newest if is_arriving else 0):  # A live run's rows are always a moment behind.
        return
    yield f"{kept:,} of the {counted:,} rollouts of {view.name} have rows" + (
        f", from step {min(file.first_step for file in snapshot.files)} on." if kept else "."
    )
    if snapshot.has_expired:
        yield "Older rows have expired. To keep them longer, raise max_age_seconds or max_bytes under [rows]."
    if why:
        yield f"{why[0].upper()}{why[1:].rstrip('.')}."
    elif not snapshot.has_expired:
        yield "The others are still on their way, or were counted while no rows were kept, or have left Kafka."
