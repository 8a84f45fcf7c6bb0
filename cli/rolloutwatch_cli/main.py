"""The `rolloutwatch` command. Commands import Kafka's clients and the servers only when they need them."""

import gc
import os
import sys
from typing import Annotated

import typer

from rolloutwatch import __version__
from rolloutwatch_cli.commands import (
    errors,
    export,
    marks,
    publish,
    report,
    rollouts,
    serve,
    stream,
    tasks,
    transcript,
    why,
)
from rolloutwatch_cli.console import Failure, complain
from rolloutwatch_cli.demo import demo
from rolloutwatch_cli.doctor import doctor
from rolloutwatch_cli.posix import posix_only
from rolloutwatch_connection.connection import SettingError, Unreachable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_READING = report.report, tasks.tasks, why.why, errors.errors, rollouts.rollouts, transcript.transcript, export.export
for command in (
    *_READING,
    marks.ack,
    marks.note,
    marks.finish,
    posix_only(serve.serve),
    posix_only(stream.stream),
    publish.publish,
    doctor,
    posix_only(demo),
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rolloutwatch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A streaming monitor for agentic reinforcement learning."""


def main() -> None:
    # Nothing here multiplies matrices, and a thread for each core of a GPU node is slow to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Batches and steps live long and make no cycles, so older generations can wait. The youngest cannot: it holds the
    # sockets that kafka-python leaves behind in an outage.
    gc.set_threshold(2000, 200)
    for output in sys.stdout, sys.stderr:
        output.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        app(prog_name="rolloutwatch")
    except (Failure, SettingError, Unreachable) as error:
        complain(str(error))
        sys.exit(2)
