"""Sends a record into every partition and watches it come through."""

import json
import os
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import closing
from urllib.error import HTTPError

import kafka

from rolloutwatch.transport.http_link import HttpLink
from rolloutwatch_cli.doctor.broker import CONNECT_SECONDS
from rolloutwatch_cli.doctor.result import Blocked, Result
from rolloutwatch_connection.connection import Connection, SettingError, Unreachable, read_secret
from rolloutwatch_core.formats.batch import Batch, encode_batch
from rolloutwatch_core.state.partition import PROBE_RUN
from rolloutwatch_core.state.records import Key, decode_value


def send_through(connection: Connection, partitions: int, timeout: float) -> tuple[Result, dict[int, int]]:
    """Also returns the probe's offset in each partition."""
    states = [kafka.TopicPartition(connection.state, number) for number in range(partitions)]
    with closing(connection.open(kafka.KafkaConsumer, CONNECT_SECONDS, isolation_level="read_committed")) as consumer:
        consumer.assign(states)
        for state, end in consumer.end_offsets(states).items():
            consumer.seek(state, end)
        began = time.monotonic()
        with closing(connection.open(kafka.KafkaProducer, CONNECT_SECONDS, enable_idempotence=False)) as producer:
            probe = encode_batch(Batch(PROBE_RUN))
            receipts = [producer.send(connection.samples, probe, partition=number) for number in range(partitions)]
            offsets = {number: receipt.get(timeout).offset for number, receipt in enumerate(receipts)}
        waiting = set(offsets)
        while waiting and time.monotonic() - began < timeout:
            for state, records in consumer.poll(200).items():
                cursors = [decode_value("cursor", r.value) for r in records if r.key == Key("cursor").encode()]
                if cursors and cursors[-1].offset > offsets[state.partition]:
                    waiting.discard(state.partition)
    if waiting:
        detail = f"the probe was not counted within {timeout:g} s in partitions {', '.join(map(str, sorted(waiting)))}"
        raise Blocked("stream app", detail, "start `rolloutwatch stream` with these settings, or read its log")
    return Result(
        "ok", "stream app", f"a probe went through every partition in {time.monotonic() - began:.1f} s"
    ), offsets


def send_by_http(url: str) -> Result:
    try:
        link = HttpLink(url)
        link.send([(PROBE_RUN, encode_batch(Batch(PROBE_RUN)))], link.partitions)
    except (SettingError, Unreachable) as error:
        raise Blocked("ingest", str(error), "docs/ingest.md says what a worker and the monitor need") from None
    return Result("ok", "ingest", "the monitor has stored a probe")


def check_exporter(url: str | None, offsets: Mapping[int, int], timeout: float) -> Iterator[Result]:
    if not url:
        return
    deadline = time.monotonic() + timeout
    while (problem := _exporter_problem(url, offsets)) and time.monotonic() < deadline and "TOKEN" not in problem.fix:
        time.sleep(0.5)
    yield problem or Result("ok", "exporter", f"{url} is ready" + (", and has seen the probe" if offsets else ""))


def _exporter_problem(url: str, offsets: Mapping[int, int]) -> Result | None:
    token = read_secret(os.environ, "ROLLOUTWATCH_TOKEN")
    try:
        request = urllib.request.Request(f"{url.rstrip('/')}/api/pipeline")
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=5) as response:
            seen = json.load(response)["partitions"]
    except HTTPError as error:
        fix = (
            "set ROLLOUTWATCH_TOKEN to the exporter's"
            if error.code == 401
            else "wait until it is ready, or read its log"
        )
        return Result("FAIL", "exporter", f"{url} answered {error.code} {error.reason}", fix)
    except (OSError, ValueError, KeyError) as error:
        return Result(
            "FAIL", "exporter", f"cannot ask {url}: {error}", "start `rolloutwatch serve`, or correct the URL"
        )
    if any(seen.get(str(number), {}).get("offset", 0) <= offset for number, offset in offsets.items()):
        return Result("FAIL", "exporter", f"{url} has not seen the probe", "give it the same brokers and topic prefix")
    return None
