"""`rolloutwatch serve`."""

import asyncio
import logging
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol

import typer

from rolloutwatch.config_file import ConfigFollower
from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch.readers.selection import Selection
from rolloutwatch_cli import options
from rolloutwatch_cli.access import GuardMetrics, NoToken, PublicUrl, access_for
from rolloutwatch_cli.commands import webhook
from rolloutwatch_cli.console import Failure, complain, describe_rejection, start_logging
from rolloutwatch_cli.ingesting import Ingests, receiver_for, with_local_log
from rolloutwatch_cli.storing import DataDir, KeepsRows, store_for
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.query.monitor import Monitor

if TYPE_CHECKING:
    from rolloutwatch_exporters.http.access import Access
    from rolloutwatch_exporters.http.ingest import Receiver
    from rolloutwatch_exporters.prometheus.values import Series
    from rolloutwatch_store import Store
    from rolloutwatch_store.marks_file import MarksFile
    from rolloutwatch_store.rows import Received

_STUCK_SECONDS = 300
_MARKS_SECONDS = 5
_SWITCH_SECONDS = 0.0005
"""A thread waits this long for the interpreter after each read or unpacking, when another is busy. Python's 5 ms would
let a backlog slow a scrape tenfold."""

ShowTranscripts = Annotated[
    bool, typer.Option("--show-transcripts", help="Show transcripts off loopback too, or behind a proxy.")
]


class Feed(Protocol):
    def follow(self, stopped: Callable[[float], bool]) -> None: ...


def serve(
    paths: options.Paths = None,
    brokers: options.Brokers = None,
    topic_prefix: options.TopicPrefix = None,
    host: options.Host = options.LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = options.DEFAULT_PORT,
    run: options.Run = None,
    config: options.ConfigFile = None,
    webhook_url: webhook.Url = None,
    webhook_format: webhook.Format = None,
    webhook_state: webhook.State = None,
    public_url: PublicUrl = None,
    log_level: options.LogLevel = options.Level.info,
    field: options.Field = None,
    only: options.Only = None,
    data_dir: DataDir = None,
    rows: KeepsRows = True,
    guard_metrics: GuardMetrics = True,
    no_token: NoToken = False,
    transcripts: options.TranscriptFolders = None,
    show_transcripts: ShowTranscripts = False,
    ingest: Ingests = False,
) -> None:
    """Serve /metrics, the page and the API: from paths, followed as they grow, or else from Kafka."""
    from rolloutwatch_store.marks_file import MarksFile

    start_logging(log_level.value)
    logging.getLogger("rolloutwatch_store").setLevel(log_level.value.upper())
    if paths and options.is_from_the_flag(brokers):
        raise Failure("give paths or --brokers, not both; `rolloutwatch publish` sends files to Kafka")
    brokers = None if paths else brokers
    if brokers and (field or only):
        raise Failure("--field and --only are for files; give them to `rolloutwatch publish`")
    settings = options.load_config(config)
    selection = options.selection(settings, run, field, only)
    paths = [] if brokers else _readable(paths, selection)
    paths = with_local_log(paths) if ingest and not brokers else paths
    access = access_for(
        host, public_url, no_token=no_token, guard_metrics=guard_metrics, show_transcripts=show_transcripts
    )

    with store_for(settings, data_dir, paths, selection, brokers, topic_prefix, rows) as store:
        kafka = options.connection_to(brokers, topic_prefix) if brokers else None
        notifier = webhook.notifier_for(store, kafka or paths, webhook_url, webhook_format, webhook_state, data_dir)
        feed = kafka_feed(store, brokers, topic_prefix) if brokers else FileFeed(paths, store, selection=selection)
        marks = MarksFile.of(data_dir, f"{kafka.prefix} at {kafka.brokers}" if kafka else paths)

        async def main() -> None:
            stop = stop_on_signals()
            shown, more = [*paths, *(transcripts or ())], notifier.series if notifier else tuple
            async with serving(
                store,
                feed,
                host,
                port,
                access,
                transcripts=shown,
                kafka=kafka,
                more_series=more,
                config=config,
                marks=marks,
                receiver=receiver_for(kafka, selection, settings) if ingest else None,
            ) as address:
                print(f"Serving on {address}")
                async with notifier.posting(public_url or address) if notifier else nullcontext():
                    await stop.wait()

        asyncio.run(main())


def kafka_feed(monitor: Monitor, brokers: str, topic_prefix: str | None) -> Feed:
    from rolloutwatch_exporters.kafka_feed import KafkaFeed

    feed = KafkaFeed(options.connection_to(brokers, topic_prefix), monitor)
    feed.check()
    return feed


def _readable(paths: list[Path] | None, selection: Selection) -> list[Path]:
    """A folder may be empty, and the local log not there yet. A path that can never give rollouts is a mistake."""
    from rolloutwatch.readers.file_reader import why_never_readable

    problems = [problem for path in paths or [] if (problem := why_never_readable(path, selection))]
    if paths and len(problems) == len(paths):
        raise Failure(describe_rejection(problems[0]))
    for problem in problems:
        complain(describe_rejection(problem))
    return options.paths_or_local_log(paths)


@asynccontextmanager
async def serving(
    monitor: "Store",
    feed: Feed,
    host: str,
    port: int,
    access: "Access",
    *,
    transcripts: Sequence[Path],
    kafka: Connection | None = None,
    more_series: Callable[[], Iterable["Series"]] = tuple,
    config: Path | None = None,
    marks: "MarksFile | None" = None,
    receiver: "Receiver | None" = None,
) -> AsyncIterator[str]:
    """Feeds the monitor and serves it. Yields the address to open. Transcripts come from these paths, and `kafka`."""
    from rolloutwatch.readers.transcripts import read_transcripts
    from rolloutwatch_exporters.marks_keeper import MarksKeeper
    from rolloutwatch_exporters.server import build_app, listening
    from rolloutwatch_store.rows import Transcripts

    sys.setswitchinterval(_SWITCH_SECONDS)
    stop, last_turn, follower = threading.Event(), time.monotonic(), ConfigFollower(config, monitor)

    def stopped(seconds: float) -> bool:
        nonlocal last_turn
        last_turn = time.monotonic()
        follower.look()
        return stop.wait(seconds)

    def follow() -> None:
        keeper.has_looked.wait(_MARKS_SECONDS)  # Or else a new replica would alert for what is acknowledged.
        feed.follow(stopped)

    keeper = MarksKeeper(monitor, marks, kafka)
    shows_transcripts = access.transcripts_to_any_host or not access.any_host
    received = _receiving(monitor, kafka, stop) if kafka and shows_transcripts else None
    thread = threading.Thread(target=follow, name="feed", daemon=True)
    app = build_app(
        monitor,
        access,
        lambda: thread.is_alive() and time.monotonic() - last_turn < _STUCK_SECONDS,
        transcripts=Transcripts(read_transcripts, transcripts, received) if shows_transcripts else None,
        more_series=more_series,
        marks=keeper,
        receiver=receiver,
    )
    async with AsyncExitStack() as stack:
        try:
            address = await stack.enter_async_context(listening(app, host, port))
        except OSError as error:
            raise Failure(f"cannot listen on {host}:{port}: {error.strerror}") from None
        stack.callback(thread.join, 1)
        stack.callback(stop.set)
        threading.Thread(target=keeper.follow, args=(stop.wait,), name="marks", daemon=True).start()
        thread.start()
        yield address


def _receiving(store: "Store", connection: Connection, stop: threading.Event) -> "Received | None":
    """Without rows nothing could lead to a transcript."""
    from rolloutwatch_exporters.kafka_transcripts import TranscriptsFeed
    from rolloutwatch_store.rows import Received

    if (rows := store.rows) is None or rows.problem:
        return None
    received = Received(rows.folder, rows.config.transcript_bytes, rows.config.max_age_seconds)
    store.closing.callback(received.close)
    follow = TranscriptsFeed(connection, received).follow
    threading.Thread(target=follow, args=(stop.wait,), name="transcripts-feed", daemon=True).start()
    return received


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
