"""Options that several commands take."""

import os
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from rolloutwatch import config_file
from rolloutwatch.readers.selection import Selection
from rolloutwatch.settings import Settings
from rolloutwatch_cli.console import Failure
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.checks.settings import ConfigError
from rolloutwatch_core.config import Config
from rolloutwatch_core.schema.file_settings import check_field

DEFAULT_PORT = 9847
LOOPBACK = "127.0.0.1"


class Level(str, Enum):
    debug = "debug"
    info = "info"
    warning = "warning"


Paths = Annotated[
    list[Path] | None,
    typer.Argument(help="Files or folders: samples, the local log, dumps. Default: the local log.", readable=False),
]
Brokers = Annotated[str | None, typer.Option(envvar="ROLLOUTWATCH_BROKERS", help="Kafka, as host:port,host:port.")]
TopicPrefix = Annotated[
    str | None,
    typer.Option(envvar="ROLLOUTWATCH_TOPIC_PREFIX", help="Starts the topics' names. Default: rolloutwatch."),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", envvar="ROLLOUTWATCH_CONFIG", help="Thresholds and settings, in TOML.")
]
Run = Annotated[
    str | None,
    typer.Option(envvar="ROLLOUTWATCH_RUN", help="The run of samples that name none. Default: from their file's path."),
]
Field = Annotated[
    list[str] | None,
    typer.Option("--field", metavar="FIELD=KEY", help="The key or column that holds a field, as reward=result.score."),
]
Only = Annotated[list[str] | None, typer.Option("--only", metavar="RUN", help="Keep the runs that match this glob.")]
TranscriptFolders = Annotated[
    list[Path] | None,
    typer.Option("--transcripts", metavar="FOLDER", help="One more folder from which transcripts may be shown."),
]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
LogLevel = Annotated[Level, typer.Option(help="At debug, Kafka's clients log too.")]


def load_config(path: Path | None) -> Config:
    try:
        return config_file.load_config(path)
    except ConfigError as error:
        raise Failure(str(error)) from None


def connection_to(brokers: str | None, topic_prefix: str | None) -> Connection:
    """Raises `SettingError` now, rather than at the first attempt to connect."""
    if not brokers:
        raise Failure("say where Kafka is, with --brokers or ROLLOUTWATCH_BROKERS")
    connection = Connection(brokers, topic_prefix, os.environ)
    connection.client_options()
    return connection


def is_from_the_flag(brokers: str | None) -> bool:
    return bool(brokers) and brokers != os.environ.get("ROLLOUTWATCH_BROKERS")


def ingest_url(brokers: str | None) -> str:
    """As for a worker, it comes before the brokers of the environment. It does not come before --brokers."""
    return "" if is_from_the_flag(brokers) else Settings.from_environment().destination.ingest_url


def paths_or_local_log(paths: list[Path] | None) -> list[Path]:
    return paths or [Settings.from_environment().destination.directory]


def selection(config: Config, run: str | None, field: list[str] | None, only: list[str] | None) -> Selection:
    """From the options `Run`, `Field` and `Only`, which every command that reads files takes."""
    fields = {}
    for pair in field or ():
        name, _, key = (part.strip() for part in pair.partition("="))
        if not key:
            raise Failure(f"--field takes a field and the key that holds it, as reward=result.score, not {pair!r}")
        try:
            check_field(name)
        except ValueError as error:
            raise Failure(f"--field: {error}") from None
        fields[name] = key
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Selection(run, fields, tuple(only or ()), keeps_error_messages(), workers=cores).configured(config)


def keeps_error_messages() -> bool:
    return Settings.from_environment().destination.error_messages
