"""What `doctor` checks, in the order in which samples travel. A failure that blocks the rest is the last result."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rolloutwatch_cli import options
from rolloutwatch_cli.doctor import broker, local, probe, topics
from rolloutwatch_cli.doctor.result import Blocked, Result


def examine(
    brokers: str | None,
    topic_prefix: str | None,
    config: Path | None,
    url: str | None,
    timeout: float,
    rows: bool = True,
) -> Iterator[Result]:
    yield from local.check_variables()
    result, settings = local.check_configuration(config)
    yield result
    try:
        if ingest_url := options.ingest_url(brokers):
            yield Result("ok", "mode", "ROLLOUTWATCH_INGEST_URL is set, so samples go there")
            yield from local.check_spool()
            yield probe.send_by_http(ingest_url)
            yield from probe.check_exporter(url, {}, timeout)
            return
        if not brokers:
            yield Result("ok", "mode", "no brokers are set, so samples go to the local log")
            yield local.check_local_log()
            yield from probe.check_exporter(url, {}, timeout)
            return
        connection = local.check_connection(brokers, topic_prefix)
        yield from local.check_spool()
        with closing(broker.connect(connection)) as admin:
            yield broker.describe_cluster(admin, connection)
            yield from broker.check_addresses(connection)
            partitions = topics.wait_for_topics(admin, connection, timeout)
            yield from topics.check_topics(admin, connection, partitions)
            yield topics.check_rows(admin, connection, rows and settings.rows.enabled)
            yield from topics.check_transcripts(admin, connection)
        yield broker.check_transactions(connection, timeout)
        result, offsets = probe.send_through(connection, min(partitions.values()), timeout)
        yield result
        yield from probe.check_exporter(url, offsets, timeout)
    except Blocked as blocked:
        yield blocked.result
    except Exception as error:
        yield Result(
            "FAIL", "Kafka", f"{error!r}", "check that the brokers are healthy, and that our ACLs are complete"
        )
