"""Chooses and opens the store of `serve`."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolloutwatch.readers.selection import Selection
from rolloutwatch_cli import options
from rolloutwatch_connection.connection import Connection, Unreachable
from rolloutwatch_core.config import Config

if TYPE_CHECKING:
    from rolloutwatch_store import Store

DataDir = Annotated[
    Path | None,
    typer.Option(
        envvar="ROLLOUTWATCH_DATA_DIR",
        readable=False,
        help="Where the store lives. Default: a folder for these inputs in ~/.cache/rolloutwatch.",
    ),
]
KeepsRows = Annotated[
    bool, typer.Option("--rows/--no-rows", envvar="ROLLOUTWATCH_ROWS", help="Keep a row for each rollout.")
]


def store_for(
    config: Config,
    folder: Path | None,
    paths: list[Path],
    selection: Selection,
    brokers: str | None,
    topic_prefix: str | None,
    rows: bool,
) -> "Store":
    """The brokers' addresses choose the default folder. They are no part of a store's identity: topics' ids are."""
    from rolloutwatch_store import default_folder, open_store

    if brokers:
        connection = options.connection_to(brokers, topic_prefix)
        folder = folder or default_folder(f"{brokers} {connection.prefix}")
        return open_store(config, folder, connection.prefix, rows, is_best=partial(_is_of_the_cluster, connection))
    identity = ascii([sorted({str(path.resolve()) for path in paths}), sorted(selection.only)])
    earlier = _earlier_identities(paths, selection)
    folder = folder or default_folder(identity, [f"None {name}" for name in earlier])
    return open_store(config, folder, identity, rows, earlier=earlier)


def _earlier_identities(paths: list[Path], selection: Selection) -> list[str]:
    """Release 0.1 told stores apart by how the paths were spelt, and by how the files were read."""
    spellings: list[Callable[[Path], str]] = [str, os.path.abspath, os.path.realpath, os.path.relpath]
    choices = selection.run, sorted(selection.fields.items()), selection.only, selection.error_messages
    return [ascii([sorted((spelt(path), str(path.resolve())) for path in paths), *choices]) for spelt in spellings]


def _is_of_the_cluster(connection: Connection, positions: Mapping[str, bytes]) -> bool:
    """A data folder has a store for each state topic that it has met, as after a start with the wrong brokers."""
    import kafka

    from rolloutwatch_connection.topics import describe
    from rolloutwatch_exporters.kafka_offsets import OPEN_SECONDS, has_read

    try:
        with closing(connection.open(kafka.KafkaAdminClient, OPEN_SECONDS)) as admin:
            return any(has_read(positions, *topic) for topic in describe(admin, [connection.state]).items())
    except Exception as error:
        raise Unreachable(connection.describe_failure(error)) from error
