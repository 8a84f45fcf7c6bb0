"""The options of `serve` that post incidents to a webhook."""

import os
from enum import Enum
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolloutwatch_cli.access import host_of
from rolloutwatch_cli.console import Failure
from rolloutwatch_connection.connection import Connection, SettingError, read_secret

if TYPE_CHECKING:
    from rolloutwatch_exporters.webhook.memory import Memory
    from rolloutwatch_exporters.webhook.notifier import Notifier
    from rolloutwatch_store import Store

_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")


class Body(str, Enum):
    json = "json"
    slack = "slack"


Url = Annotated[
    str | None,
    typer.Option(
        "--webhook",
        metavar="URL",
        help="Post incidents here. ROLLOUTWATCH_WEBHOOK, or its _FILE, keeps the URL out of the process list.",
    ),
]
Format = Annotated[
    Body | None,
    typer.Option(envvar="ROLLOUTWATCH_WEBHOOK_FORMAT", help="Default: slack for Slack's own host, otherwise json."),
]
State = Annotated[
    Path | None,
    typer.Option(
        envvar="ROLLOUTWATCH_WEBHOOK_STATE",
        help="The file that remembers what was posted. Default: one beside the store, and with Kafka a topic too.",
    ),
]


def notifier_for(
    store: "Store",
    source: Connection | list[Path],
    url: str | None,
    body: Body | None,
    state: Path | None,
    data_dir: Path | None,
) -> "Notifier | None":
    if not (url := url or read_secret(os.environ, "ROLLOUTWATCH_WEBHOOK")):
        return None
    from rolloutwatch_exporters.webhook.notifier import Notifier
    from rolloutwatch_store import cache_folder

    is_slack = host_of(url := url.strip(), "the webhook") in _SLACK_HOSTS
    folder = data_dir / ".rolloutwatch-webhook" if data_dir else cache_folder() / "webhooks"
    memory = _memory(store, source, blake2b(url.encode(), digest_size=8).hexdigest(), state, folder)
    if body is Body.json or not (body or is_slack):
        return Notifier(store, url, "json", memory)
    return Notifier(store, url, "slack" if is_slack else "slack_markdown", memory)


def _memory(
    store: "Store", source: Connection | list[Path], receiver: str, state: Path | None, folder: Path
) -> "Memory":
    from rolloutwatch_exporters.webhook.file_memory import FileMemory, file_name, load
    from rolloutwatch_exporters.webhook.topic_memory import TopicMemory

    if isinstance(source, Connection):
        inputs = [f"{source.prefix} at {source.brokers}"]
    else:
        inputs = [str(path.resolve()) for path in source]
    if state:
        try:
            load(state)  # A file of the user's is never set aside or overwritten.
        except SettingError as error:
            raise Failure(f"--webhook-state: {error}; name a new file") from None
        local = FileMemory(state, inputs)
    else:
        others = sorted(folder.glob("*.state"), key=lambda path: not path.name.startswith(receiver))
        in_the_store = [store.folder / "webhook.json"] if store.folder else []  # Where version 2 lay.
        local = FileMemory(folder / file_name(receiver, inputs), inputs, others + in_the_store)
    return TopicMemory(source, receiver, local) if isinstance(source, Connection) else local
