"""The body of a request as batches. It holds JSON Lines, or batches framed as in the local log."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from rolloutwatch.readers.row_reader import MISLAID
from rolloutwatch.readers.samples import conversation_in, with_conversation
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport import local_log
from rolloutwatch_core.formats.batch import Undecodable, decode_batch, encode_batch, expanded_size
from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.formats.receipt import Problem, Refused
from rolloutwatch_core.schema import coerce, limits
from rolloutwatch_core.schema.events import JSON_PRODUCER, Entry, Origin, could_be_entry, origin_of, parse_entry
from rolloutwatch_core.schema.json_object import parse_json
from rolloutwatch_core.schema.sample import DEFAULT_RUN, KEYS, Sample
from rolloutwatch_core.text.chat import chat
from rolloutwatch_core.text.scanners import scan, with_flags

_TOO_MANY = f"a request holds at most {limits.MAX_INGEST_RECORDS:,} lines or batches; send them in parts"


@dataclass
class Contents:
    records: list[tuple[str, bytes]] = field(default_factory=list)
    """Encoded batches, each with its run."""
    accepted: int = 0
    problems: list[Problem] = field(default_factory=list)
    size: int = 0
    """In bytes, after decompression."""


def read_body(body: bytes, selection: Selection) -> Contents:
    """Raises `Refused`."""
    return _batches(body) if body.startswith(local_log.MAGIC) else _lines(body, selection)


def _batches(body: bytes) -> Contents:
    """It stops at a damaged frame, since the search for the next one could take very long."""
    contents, file = Contents(), io.BytesIO(body)
    try:
        position = local_log.check_header(file) or len(body)
    except ValueError as error:
        raise Refused(415, str(error)) from None
    while position < len(body):
        place = contents.accepted + len(contents.problems) + 1
        if place > limits.MAX_INGEST_RECORDS:
            raise Refused(413, _TOO_MANY)
        if (record := local_log.record_at(file, position)) is None:
            contents.problems.append(Problem(place, f"all from byte {position} on is torn or damaged"))
            break
        position += local_log.framed_size(record)
        try:
            contents.records.append((decode_batch(record).run, record))
            contents.accepted, contents.size = contents.accepted + 1, contents.size + expanded_size(record)
        except Undecodable as error:
            if error.reason == "newer_format":  # The worker then keeps it.
                raise Refused(415, str(error)) from None
            contents.problems.append(Problem(place, str(error)))
            contents.size += limits.MAX_BATCH_BYTES  # It may have expanded that far.
        if contents.size > limits.MAX_INGEST_BYTES:
            raise Refused(413, f"the batches expand past {limits.MAX_INGEST_BYTES >> 20} MiB; send them in parts")
    return contents


def _lines(body: bytes, selection: Selection) -> Contents:
    contents, batcher = Contents(size=len(body)), Batcher(error_messages=selection.error_messages)
    default, neighbour, is_numbered = selection.run or DEFAULT_RUN, None, False
    bad: list[tuple[int, str | None, Origin | None]] = []
    for number, row in _rows(body):
        named, origin = None, None
        try:
            if not isinstance(row, dict):
                raise row if isinstance(row, ValueError) else ValueError("not a JSON object")
            named, origin = row.get("run"), origin_of(row)
            batcher.add(entry := _entry(row, selection), default, origin)
            contents.accepted, neighbour = contents.accepted + 1, neighbour or entry.run or default
        except MISLAID as error:
            reason = str(error) if isinstance(error, ValueError) else "not laid out as a sample is"
            contents.problems.append(Problem(number, reason))
            bad.append((number, coerce.shorten(named) if named and isinstance(named, str) else None, origin))
        is_numbered |= origin is not None
    # A line that is no JSON has no number, so its place in this very body makes it known when that is sent again.
    request = f"{JSON_PRODUCER}{blake2b(body, digest_size=8).hexdigest()}" if bad and is_numbered else None
    for number, named, origin in bad:
        if run := named or neighbour:
            batcher.count_rejected(run, 1, origin or (Origin(request, number) if request else None))
    contents.records = [(batch.run, encode_batch(batch)) for batch in batcher.take_all()]
    return contents


def _rows(body: bytes) -> Iterator[tuple[int, Any]]:
    """Each line's value, or why it has none. A body that is one JSON object or array may have any layout."""
    with suppress(ValueError):
        items = whole if isinstance(whole := parse_json(body), list) else [whole]
        return _within_the_limit(items)
    if max(body.count(b"\n"), body.count(b"\r")) > limits.MAX_INGEST_RECORDS:
        raise Refused(413, _TOO_MANY)
    return ((number, _parsed(line)) for number, line in _within_the_limit(body.splitlines()) if line.strip())


def _within_the_limit(items: list[Any]) -> Iterator[tuple[int, Any]]:
    if len(items) > limits.MAX_INGEST_RECORDS:
        raise Refused(413, _TOO_MANY)
    return enumerate(items, 1)


def _parsed(line: bytes) -> Any:
    try:
        return parse_json(line)
    except ValueError as error:
        return error


def _entry(row: dict[str, Any], selection: Selection) -> Entry:
    """Text is counted and scanned as in a file, and is not kept."""
    if not could_be_entry(row):
        raise ValueError("a JSON object with no field of a sample")
    if row.get("event") not in (None, "sample") or not (messages := conversation_in(row)):
        return parse_entry(row)
    sample = parse_entry(with_conversation({key: row[key] for key in KEYS & row.keys()}, row))
    if isinstance(sample, Sample) and selection.scanners:
        with suppress(*MISLAID):  # It then counts as not scanned.
            sample.flags = with_flags(sample.flags, scan(selection.scanners, [chat(messages)])[0])
    return sample
