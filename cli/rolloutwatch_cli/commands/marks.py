"""`rolloutwatch ack`, `note` and `finish`: what the page's buttons do."""

import getpass
import re
import sys
import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from rolloutwatch.feedback.run_reader import Unanswered
from rolloutwatch_cli import asking, options
from rolloutwatch_cli.console import Failure, complain, printable
from rolloutwatch_cli.storing import DataDir
from rolloutwatch_core.checks.wording import clock
from rolloutwatch_core.query.document import Document

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_SPAN = r"(\d+(?:\.\d+)?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)\s*"

By = Annotated[str | None, typer.Option(metavar="NAME", help="Who says so. Default: your login.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]


def ack(
    incident: Annotated[str, typer.Argument(help="The incident's id, as a post, the page or `report` shows it.")],
    paths: options.Paths = None,
    span: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="Such as 30m or 2h. 0 takes it back. Default: until worse."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What your colleagues should know.")] = "",
    by: By = None,
    url: asking.Url = None,
    as_json: asking.AsJson = False,
    run: options.Run = None,
    field: options.Field = None,
    config: options.ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Stop an incident from alerting, until it gets worse or its time is up."""
    seconds = None if span is None else _seconds(span)
    request = {"incident": incident, "seconds": seconds, "note": note}
    mark = _mark("ack", request, by, url, paths, run, field, config, data_dir)
    until = f"{clock(mark['until'])}, or until " if seconds else ""
    what = f"{mark['lead']['check']} in {mark['run']}"
    _say(mark, as_json, f"{what} alerts again." if seconds == 0 else f"{what} is quiet until {until}it gets worse.")


def note(
    name: RunName,
    text: Annotated[str, typer.Argument(help="The note.")],
    paths: options.Paths = None,
    step: Annotated[int | None, typer.Option(min=0, help="Default: the newest.")] = None,
    by: By = None,
    url: asking.Url = None,
    as_json: asking.AsJson = False,
    run: options.Run = None,
    field: options.Field = None,
    config: options.ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Put a note on a run's charts."""
    mark = _mark("note", {"run": name, "text": text, "step": step}, by, url, paths, run, field, config, data_dir)
    _say(mark, as_json, f"The note is at step {mark['step']} of {name}.")


def finish(
    name: RunName,
    paths: options.Paths = None,
    by: By = None,
    url: asking.Url = None,
    as_json: asking.AsJson = False,
    run: options.Run = None,
    field: options.Field = None,
    config: options.ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Mark a run that was killed as finished, so that it stops alerting."""
    mark = _mark("finish", {"run": name}, by, url, paths, run, field, config, data_dir)
    _say(mark, as_json, f"{name} is finished, unless another sample comes.")


def _seconds(span: str) -> float:
    span = span.strip().lower()
    if span != "0" and not re.fullmatch(f"(?:{_SPAN})+", span):
        raise Failure(f"--for takes a time such as 30m, 2h or 1d12h, not {span!r}")
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_SPAN, span))


def _mark(
    kind: str,
    request: Document,
    by: str | None,
    url: str | None,
    paths: list[Path] | None,
    run: str | None,
    field: list[str] | None,
    config: Path | None,
    data_dir: Path | None,
) -> Document:
    from rolloutwatch.feedback.asking import ExporterAnswers
    from rolloutwatch_cli.reading import read_paths
    from rolloutwatch_core.query.marking import Refused, requested_mark
    from rolloutwatch_store.marks_file import MarksFile, MarksUnusable

    asking.check_one_source(paths, url, field)
    try:
        body = msgspec.json.encode({**request, "by": _login() if by is None else by})
        if url:
            answer = ExporterAnswers(url, "--url").mark(kind, body)
            if answer["problem"]:
                complain(answer["problem"])
            return dict(answer["mark"])
        with read_paths(paths, run, field, None, config, data_dir) as store:
            mark = requested_mark(store, kind, body, time.time())
        MarksFile.of(data_dir, options.paths_or_local_log(paths)).add([mark])
        return dict(msgspec.to_builtins(mark))
    except (Unanswered, Refused, MarksUnusable, UnicodeError) as error:
        raise Failure(str(error)) from None


def _login() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # A container's user may have no name, and Windows has no `pwd`.
        return ""


def _say(mark: Document, as_json: bool, sentence: str) -> None:
    if as_json:
        asking.print_json(mark)
    else:
        sys.stdout.write(printable(sentence) + "\n")
