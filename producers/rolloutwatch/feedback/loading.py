"""Steps, samples, transcripts, tasks and findings as rows, for a notebook.

Each call reads what `report` reads, or by default the local log, or with Kafka the exporter. None is for the training
loop: each takes the time that it needs, and raises LookupError if it finds nothing.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rolloutwatch.client.process import current
from rolloutwatch.feedback.run_reader import Unanswered, given
from rolloutwatch.feedback.sources import sources
from rolloutwatch.notices import logger

if TYPE_CHECKING:
    from rolloutwatch.feedback.asking import Answers
    from rolloutwatch_store import Store

PathLike = str | os.PathLike[str]


def load_steps(
    *paths: str | os.PathLike[str], run: str | None = None, by_source: bool = False
) -> list[dict[str, str | float]]:
    """A row for each step and split, which `pandas.DataFrame` and `polars.DataFrame` take as they are.

    It reads the paths, or by default the local log, or with Kafka the exporter. `run` picks one run.
    """
    from rolloutwatch_core.checks.findings import Diagnosis
    from rolloutwatch_core.query.document import run_document
    from rolloutwatch_core.query.monitor import RunReport
    from rolloutwatch_core.query.step_table import step_rows

    settings = current.settings
    with _as_lookup_error():
        if paths or not settings.destination.is_remote:
            with _read(paths, rows=False) as store:
                views = {view.name: view for view in store.views()}
                reports = [RunReport(views[name], Diagnosis()) for name in _chosen(list(views), run)]
                runs = [run_document(report, store.config.stop_reasons) for report in reports]
        elif (document := sources.get(settings).read(run or settings.run, 0)) is not None:
            runs = [document]
        else:
            raise Unanswered(f"the monitor knows no run called {run or settings.run!r}")
    return step_rows(runs, by_source=by_source)


def load_samples(
    *paths: PathLike,
    run: str | None = None,
    url: str | None = None,
    steps: tuple[int, int] | None = None,
    abandoned: bool = False,
) -> list[dict[str, Any]]:
    """A row for each rollout, read as `load_steps` reads, or from the exporter at `url`.

    `steps` gives a first and a last step. With `abandoned`, it also has the rollouts that a resume went back before.
    """
    from rolloutwatch_store.rows.flat import evened, read_flat

    rows = []
    with _asking(paths, run, url) as (answers, runs), tempfile.TemporaryDirectory() as folder:
        for name in runs:
            _pass_on(answers.export(name, file := Path(folder, "rollouts.parquet")))
            rows += read_flat(file, name, steps, abandoned)
    return evened(rows)


def load_transcripts(
    *paths: PathLike,
    run: str | None = None,
    url: str | None = None,
    steps: tuple[int, int] | None = None,
    finding: str | None = None,
    where: Mapping[str, object] | None = None,
    limit: int | None = None,
) -> list[dict[str, Any]]:
    """The rollouts whose conversations were kept, each with its fields and its `messages`, the oldest first.

    `finding` is the id of one whose rollouts are wanted. `where` has the filters of `rolloutwatch rollouts`.
    """
    asked = given(steps=steps and f"{steps[0]}-{steps[1]}", finding=finding) | given(**dict(where or {}))
    found: list[dict[str, Any]] = []
    with _asking(paths, run, url) as (answers, runs):
        if finding:
            runs = {name: [""] for name in runs if any(one["id"] == finding for one in answers.findings(name))}
            if not runs:
                raise Unanswered(f"no run has a finding {finding!r}")
        for name, splits in runs.items():
            for split in [asked["split"]] if "split" in asked else splits:
                listed = _conversations(answers, {"sort": "step", **asked, "run": name, "split": split})
                found += islice(listed, None if limit is None else limit - len(found))
    return found


def _conversations(answers: "Answers", asked: dict[str, str]) -> Iterator[dict[str, Any]]:
    offset = 0
    while (answer := answers.answer("conversations", {**asked, "offset": str(offset), "limit": "200"}))["rollouts"]:
        problems = [problem for rollout in answer["rollouts"] if (problem := rollout.pop("problem"))]
        _pass_on([f"{len(problems)} transcripts were left out, since {problems[0]}"] if problems else [])
        yield from ({"run": answer["run"], **rollout} for rollout in answer["rollouts"] if rollout["messages"])
        offset += len(answer["rollouts"])
    _pass_on(answer["notes"])


def load_tasks(
    *paths: PathLike,
    run: str | None = None,
    url: str | None = None,
    solved_at: float | None = None,
    min_samples: int | None = None,
) -> list[dict[str, Any]]:
    """A row for each task of each split, as `rolloutwatch tasks` lists them."""
    from rolloutwatch.feedback.asking import task_tables
    from rolloutwatch_store.rows.flat import evened

    with _asking(paths, run, url) as (answers, runs):
        tables = task_tables(answers, runs, given(solved_at=solved_at, min_samples=min_samples))
    _pass_on([note for table in tables for note in table["notes"]])
    return evened([task for table in tables for task in table["tasks"]])


def load_findings(*paths: PathLike, run: str | None = None, url: str | None = None) -> list[dict[str, Any]]:
    """A row for each finding, with its run and the keys that it has in the API."""
    with _asking(paths, run, url) as (answers, runs):
        return [{"run": name, **finding} for name in runs for finding in answers.findings(name)]


def load_changes(
    *paths: PathLike,
    run: str | None = None,
    url: str | None = None,
    steps: tuple[int, int] | None = None,
    against: tuple[int, int] | None = None,
    against_run: str | None = None,
    attempt: str | None = None,
    against_attempt: str | None = None,
) -> list[dict[str, Any]]:
    """A row for each change in each run, the most telling first, as `rolloutwatch why` lists them."""
    spans = {name: f"{span[0]}-{span[1]}" for name, span in (("steps", steps), ("against", against)) if span}
    asked = given(against_run=against_run, attempt=attempt, against_attempt=against_attempt, **spans)
    with _asking(paths, run, url) as (answers, runs):
        found = [answers.answer("why", {"run": name, **asked}) for name in runs if name != against_run]
    _pass_on([note for answer in found for note in answer["notes"]])
    return [{"run": answer["run"], **change} for answer in found for change in answer["changes"]]


@contextmanager
def _as_lookup_error() -> Iterator[None]:
    try:
        yield
    except Unanswered as error:
        raise LookupError(str(error)) from None


def _pass_on(notes: list[str]) -> None:
    for note in dict.fromkeys(notes):
        logger.warning("rolloutwatch: %r", note)


def _chosen(runs: list[str], run: str | None) -> list[str]:
    if run is not None and run not in runs:
        raise Unanswered(f"no run is called {run!r}; there are {runs}")
    return runs if run is None else [run]


@contextmanager
def _asking(
    paths: Sequence[PathLike], run: str | None, url: str | None
) -> Iterator[tuple["Answers", dict[str, list[str]]]]:
    """Who answers, and the splits of each run that was chosen."""
    from rolloutwatch.feedback.asking import ExporterAnswers, StoreAnswers, splits_by_run

    if paths and url:
        raise ValueError("give either paths to read or a url, not both")
    with _as_lookup_error(), ExitStack() as stack:
        if url:
            answers: Answers = ExporterAnswers(url, "url")
        elif paths or not current.settings.destination.is_remote:
            answers = StoreAnswers(stack.enter_context(_read(paths, rows=True)), _paths(paths))
        else:
            answers = ExporterAnswers(current.settings.destination.monitor_url(), "ROLLOUTWATCH_URL")
            run = run or current.settings.run
        known = splits_by_run(answers)
        yield answers, {name: known[name] for name in _chosen(list(known), run) if known[name]}


def _paths(named: Sequence[PathLike]) -> list[Path]:
    return [Path(path).expanduser() for path in named] or [current.settings.destination.directory]


@contextmanager
def _read(named: Sequence[PathLike], rows: bool) -> Iterator["Store"]:
    from rolloutwatch.embedded.feed import FileFeed
    from rolloutwatch.feedback.log_source import read_config
    from rolloutwatch.readers.selection import Selection
    from rolloutwatch_store import Store
    from rolloutwatch_store.marks_file import give_marks

    current.flush(5)
    paths = _paths(named)
    with Store.temporary(read_config(os.environ.get("ROLLOUTWATCH_CONFIG")), rows) as store:
        FileFeed(paths, store, Selection(error_messages=current.settings.destination.error_messages)).read_once()
        problem = ""
        if rejections := store.rejections():
            path, line, reason = rejections[0]
            problem = f"{path}{'' if line is None else f':{line}'}: {reason}"
        if not store.views():
            raise Unanswered(problem or f"found no rollouts in {', '.join(map(str, paths))}")
        if problem:
            skipped = sum((store.status.rejected or {}).values())
            logger.warning("rolloutwatch: skipped %d lines or files, the first being %r", skipped, problem)
        _pass_on([unmarked] if (unmarked := give_marks(store, paths)) else [])
        yield store
