"""The batch: what producers write to Kafka, the local log and the spool. docs/formats.md describes it."""

import struct
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from rolloutwatch_core.formats.compression import compress, decompress, zstd
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.events import AnyEvent, Configured, Heartbeat, LateScore, Signals
from rolloutwatch_core.schema.sample import Count, Name, StepNumber, Time

MAGIC = b"\xc1W"
"""0xC1 begins neither UTF-8 nor MessagePack, so a batch is never mistaken for JSON."""
VERSION = 1
_PLAIN, _ZSTD = MAGIC + bytes([VERSION, 0]), MAGIC + bytes([VERSION, 1])
_COMPRESS_FROM = 1024

LABELS = ("attempt", "split", "source", "group", "stop_reason", "error_type", "cause", "worker")
"""Columns that index the batch's `names`. The empty name is "not sent"."""
MEASURES = {
    "time": (0, limits.MAX_TIME),
    "reward": (-limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE),
    "duration": (0, limits.MAX_COUNT),
    "staleness": (-limits.MAX_STEP, limits.MAX_STEP),
    "turns": (0, limits.MAX_TURNS),
    "prompt_tokens": (0, limits.MAX_COUNT),
    "response_tokens": (0, limits.MAX_COUNT),
    "tool_calls": (0, limits.MAX_COUNT),
    "tool_errors": (0, limits.MAX_COUNT),
}
"""Columns of floats, with their ranges. NaN is "not sent"."""
ROW_LAYOUT = [
    ("step", "q"),
    *((label, "H") for label in LABELS),
    *((measure, "d") for measure in MEASURES),
    ("deferred", "b"),
    ("dropped", "b"),
    ("repetitive", "b"),
    ("invalid", "I"),
    ("fingerprint", "I"),
]
EXTRA_LAYOUT = [("row", "H"), ("name", "H"), ("value", "d")]
ROW = struct.Struct("<" + "".join(code for _, code in ROW_LAYOUT))
EXTRA = struct.Struct("<" + "".join(code for _, code in EXTRA_LAYOUT))

LossReason = Literal["queue_full", "spool_full", "disk_error", "unprocessable"]
Text = Annotated[str, Meta(max_length=limits.MAX_NAME_LENGTH)]


class Undecodable(ValueError):
    """A record that cannot be read. `reason` is a metric label; the message is for people."""

    def __init__(self, message: str, reason: str = "undecodable") -> None:
        super().__init__(message)
        self.reason = reason


class Column(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One added field of a batch's samples: an entry for each value, in order of row."""

    entries: bytes
    """A row number, an index into `names`, and the field's numbers. The name is empty where the field has none."""
    texts: list[Annotated[str, Meta(max_length=limits.MAX_TRANSCRIPT_LENGTH)]] = []
    """One for each entry, if the field is text."""


class Added(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What later releases added to the batch, by name. A reader skips the names that it does not know."""

    columns: dict[str, Column] = {}
    signals: list[Signals] = []
    born: Time | None = None
    """When the process that made the batch began."""
    scores: list[LateScore] = []
    configs: list[Configured] = []
    """They came before the batch's samples."""


class Batch(msgspec.Struct, array_like=True, gc=False):
    """Samples and events of one run from one producer.

    It takes one sequence number for each sample, from `sequence` on, or a single one if it has no sample.
    A batch without a producer cannot be recognised when it comes again.
    """

    run: Name
    producer: Text = ""
    sequence: StepNumber = 0
    rows: bytes = b""
    names: list[Text] = []
    ids: list[Text] = []
    errors: list[Annotated[str, Meta(max_length=limits.MAX_MESSAGE_LENGTH)]] = []
    extras: bytes = b""
    events: list[AnyEvent] = []
    lost: dict[LossReason, Count] = {}
    rejected: Count = 0
    added: Added = Added()

    @property
    def span(self) -> int:
        return len(self.ids) or 1

    def without_heartbeats(self) -> "Batch":
        """For a replay: its rollouts are not running now."""
        return msgspec.structs.replace(
            self, events=[event for event in self.events if not isinstance(event, Heartbeat)]
        )


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Batch).decode


def packed_size(batch: Batch) -> int:
    """Before compression."""
    return len(_encode(batch))


def encode_batch(batch: Batch) -> bytes:
    body = _encode(batch)
    return _PLAIN + body if len(body) < _COMPRESS_FROM else _ZSTD + compress(body)


def version_of(record: bytes) -> int:
    """0 for what is not a batch."""
    return record[len(MAGIC)] if record.startswith(MAGIC) and len(record) > len(MAGIC) else 0


def decode_batch(record: bytes) -> Batch:
    """Checks the batch's shape; `Columns.of` checks the values in its rows. Raises `Undecodable`."""
    header, body = record[:4], record[4:]
    if header != _PLAIN and header != _ZSTD:
        if version_of(record) > VERSION:
            raise Undecodable(f"batch format {header[2]} is newer than this release reads; upgrade it", "newer_format")
        raise Undecodable("not a rolloutwatch batch")
    if len(body) > limits.MAX_BATCH_BYTES:
        raise Undecodable(f"the batch is larger than {limits.MAX_BATCH_BYTES} bytes", "too_large")
    try:
        batch = _decode(body if header == _PLAIN else decompress(body, limits.MAX_BATCH_BYTES))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Undecodable(f"damaged batch: {str(error)[: limits.MAX_MESSAGE_LENGTH]}") from None
    count = len(batch.ids)
    if len(batch.rows) != count * ROW.size or len(batch.errors) != count or len(batch.extras) % EXTRA.size:
        raise Undecodable("damaged batch: its columns differ in length")
    return batch


def expanded_size(record: bytes) -> int:
    """At least the bytes that `decode_batch` would unpack."""
    if record[:4] != _ZSTD:
        return len(record)
    try:
        return max(zstd.get_frame_info(record[4:32]).decompressed_size or limits.MAX_BATCH_BYTES, len(record))
    except zstd.ZstdError:
        return len(record)
