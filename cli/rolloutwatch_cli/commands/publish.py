"""`rolloutwatch publish`."""

from contextlib import closing

from rolloutwatch.transport.link import Link
from rolloutwatch_cli import options
from rolloutwatch_cli.console import Failure, complain, describe_rejection, printable, start_logging
from rolloutwatch_core.query.feed_status import Rejection

_REJECTIONS_SHOWN = 20


def publish(
    paths: options.Paths = None,
    brokers: options.Brokers = None,
    topic_prefix: options.TopicPrefix = None,
    run: options.Run = None,
    config: options.ConfigFile = None,
    field: options.Field = None,
    only: options.Only = None,
) -> None:
    """Send files, or a spool that a dead worker left, to Kafka or an ingest URL. Sending them again changes nothing."""
    from rolloutwatch.readers.already_sent import AlreadySent
    from rolloutwatch.readers.publishing import Publisher
    from rolloutwatch.transport.http_link import HttpLink
    from rolloutwatch.transport.kafka_link import KafkaLink

    start_logging()
    paths, skipped = options.paths_or_local_log(paths), 0
    selection = options.selection(options.load_config(config), run, field, only)

    def reject(rejection: Rejection) -> None:
        nonlocal skipped
        skipped += 1
        if skipped <= _REJECTIONS_SHOWN:
            complain(describe_rejection(rejection))

    url = options.ingest_url(brokers)
    connection = None if url else options.connection_to(brokers, topic_prefix)
    link: Link = KafkaLink(connection, connect_seconds=10, send_seconds=60) if connection else HttpLink(url)
    with closing(link):
        if (sent := AlreadySent(connection)).is_blind:
            unread = f"{connection.state} and {connection.samples}" if connection else "what the monitor has"
            complain(
                f"this user may not read {unread}, so a dump that was moved since "
                "it was published counts again, and one that has changed keeps its old values"
            )
        published = Publisher(link, sent)
        inputs = published.publish(paths, selection, reject)
    if not (published.files or published.samples or published.repeated):
        if skipped:
            raise SystemExit(2)
        raise Failure(f"found no rollouts in {', '.join(map(str, paths))}")
    print(
        f"Published {published.samples:,} samples from {published.files:,} files; skipped {skipped:,} lines or files."
        + (f" Kafka already had {published.repeated:,} more." if published.repeated else "")
    )
    for one in inputs[:_REJECTIONS_SHOWN]:
        if one.format and one.runs:
            print(
                printable(f"{one.path}: {one.format}, as {', '.join(one.runs[:3])}{' and more' * (len(one.runs) > 3)}")
            )
            for note in one.notes:
                complain(f"{one.path}: {note}")
    if published.refused:
        raise Failure(f"{published.refused:,} files have changed since they were published, and were not sent")
