"""Chooses and opens the store of `serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolloutwatch.readers.selection import Selection
from rolloutwatch_cli import options
from rolloutwatch_core.config import Config

if TYPE_CHECKING:
    from rolloutwatch_store import Store

DataDir = Annotated[
    Path | None,
    typer.Option(
        envvar="ROLLOUTWATCH_DATA_DIR",
        readable=False,
        help="Where the store lives. It is a cache. Default: a folder for these inputs in ~/.cache/rolloutwatch.",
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
        identity = options.connection_to(brokers, topic_prefix).prefix
    else:
        fields = sorted({**config.files.fields, **selection.fields}.items())
        places = sorted((str(path), str(path.resolve())) for path in paths)
        identity = ascii([places, selection.run, fields, selection.only, selection.error_messages])
    return open_store(config, folder or default_folder(f"{brokers} {identity}"), identity, rows)
