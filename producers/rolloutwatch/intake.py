"""The bounded queue between a worker's threads and the sender. This is all that runs on the caller's thread."""

import threading
from collections import Counter, deque
from collections.abc import Mapping
from queue import SimpleQueue
from time import time
from typing import Any, NamedTuple

import msgspec

from rolloutwatch.notices import describe, warn_once
from rolloutwatch_core import limits
from rolloutwatch_core.coerce import shorten
from rolloutwatch_core.sample import FIELDS, KEYS, METADATA_KEYS, Rejected, Sample, parse_sample

CAPACITY_BYTES = 32 * 2**20
_WAKE_BYTES = 2**20
_ITEM_OVERHEAD = 48
_OBJECT_BYTES = 400
_LARGEST_CAPTURE = 16_384
_FIELDS = frozenset(FIELDS)


def _unwrap(value: Any) -> Any:
    return value.item()  # NumPy and torch scalars. Anything else raises, and takes the slow path.


_encode = msgspec.msgpack.Encoder(enc_hook=_unwrap).encode
_decode = msgspec.msgpack.Decoder(tuple[float, dict[str, Any]]).decode


class Refusal(NamedTuple):
    """A sample that cannot be counted."""

    run: str
    reason: str


class Intake:
    """Samples wait as MessagePack: that copies them whole in half a microsecond, and makes their size known."""

    def __init__(self, run: str) -> None:
        self.run = run
        self.wakeups: SimpleQueue[None] = SimpleQueue()
        self._items: deque[object] = deque()
        self._bytes = 0
        self._wake_at = _WAKE_BYTES
        self._overflow: Counter[str] = Counter()
        # Reentrant, because a signal handler or a finalizer may emit in the middle of an emit.
        self._lock = threading.RLock()

    def put_sample(self, fields: Mapping[str, Any]) -> None:
        try:
            if not _FIELDS.issuperset(fields):
                fields = _known(fields)
            item = _encode((time(), fields))
            if len(item) > _LARGEST_CAPTURE:
                raise OverflowError
        except Exception:
            try:
                item = _encode((time(), parse_sample(fields)))
            except Rejected as error:
                self.reject(self._run_of(fields), error)
                return
        with self._lock:
            size = self._bytes + len(item) + _ITEM_OVERHEAD
            if size > CAPACITY_BYTES:
                self._overflow[self._run_of(fields)] += 1
                return
            self._bytes = size
            self._items.append(item)
        if size > self._wake_at:
            self._wake_at = CAPACITY_BYTES
            self.wakeups.put(None)

    def put(self, item: object, *, always: bool = False) -> bool:
        """Queue something that is not a sample. A full queue drops it, unless it must `always` get through."""
        with self._lock:
            if fits := always or self._bytes + _OBJECT_BYTES <= CAPACITY_BYTES:
                self._bytes += _OBJECT_BYTES
                self._items.append(item)
            return fits

    def reject(self, run: str, error: Exception) -> None:
        with self._lock:
            if not self.put(Refusal(run, describe(error))):
                self._overflow[run] += 1

    def take(self, most: int) -> list[object]:
        items = [self._items.popleft() for _ in range(min(most, len(self._items)))]
        freed = sum([len(item) + _ITEM_OVERHEAD if type(item) is bytes else _OBJECT_BYTES for item in items])
        with self._lock:
            self._bytes -= freed
            self._wake_at = _WAKE_BYTES
        return items

    def __len__(self) -> int:
        return len(self._items)

    def take_overflow(self) -> Counter[str]:
        """The samples that found the queue full, by run."""
        with self._lock:
            counts, self._overflow = self._overflow, Counter()
        return counts

    def open(self, item: bytes, default_run: str) -> Sample | Refusal:
        """The sample in a queued item."""
        captured_at, fields = _decode(item)
        try:
            sample = parse_sample(fields)
        except Rejected as error:
            return Refusal(self._run_of(fields, default_run), describe(error))
        if sample.time is None:
            sample.time = captured_at
        return sample

    def _run_of(self, fields: Mapping[str, Any], default: str | None = None) -> str:
        run = fields.get("run")
        if not isinstance(run, str) or not run:
            return default or self.run
        return shorten(run) if len(self._overflow) < limits.MAX_RUNS else limits.OTHER


def _known(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Without unknown keys, and with just the keys of `metadata` that are ever read: it may hold images."""
    known = {key: value for key, value in fields.items() if key in KEYS}
    if len(known) < len(fields):
        unknown = ", ".join(sorted(map(repr, fields.keys() - KEYS)))[: limits.MAX_MESSAGE_LENGTH]
        warn_once("unknown fields", f"ignoring {unknown}: not fields of a sample. Numbers of your own go in `extras`")
    metadata = known.pop("metadata", None)
    if isinstance(metadata, Mapping):
        known["metadata"] = {key: metadata[key] for key in METADATA_KEYS if key in metadata}
    return known
