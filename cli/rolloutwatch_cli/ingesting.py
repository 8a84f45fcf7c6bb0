"""The option `serve --ingest`, and where it writes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolloutwatch.readers.selection import Selection
from rolloutwatch.settings import Settings
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.config import Config

if TYPE_CHECKING:
    from rolloutwatch.ingest.receiver import Receiver

Ingests = Annotated[
    bool, typer.Option("--ingest", help="Take samples at /api/ingest, and write them to Kafka or the local log.")
]


def with_local_log(paths: list[Path]) -> list[Path]:
    """What is ingested must be followed too."""
    log = Settings.from_environment().destination.directory
    return paths if any(log.resolve().is_relative_to(path.resolve()) for path in paths) else [*paths, log]


def receiver_for(kafka: Connection | None, selection: Selection, config: Config) -> "Receiver":
    from rolloutwatch.ingest.receiver import Receiver
    from rolloutwatch.ingest.sinks import KafkaSink, LogSink

    destination = Settings.from_environment().destination
    print(f"Samples that come to /api/ingest go to {kafka.samples if kafka else destination.directory}")
    return Receiver(KafkaSink(kafka) if kafka else LogSink(destination), selection, config.ingest)
