"""The bounded queue between a worker's threads and the sender. This is all that runs on the caller's thread."""

import itertools
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from operator import attrgetter
from queue import SimpleQueue
from time import time
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from rolloutwatch.client.spelling import MESSAGES_KEYS, checked
from rolloutwatch.client.transcripts import Chooser, Transcribed
from rolloutwatch.notices import describe
from rolloutwatch.settings import Settings
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.coerce import shorten
from rolloutwatch_core.schema.interrupts import reraise_interrupt
from rolloutwatch_core.schema.sample import FIELDS, Rejected, Sample, parse_sample, with_fallbacks

CAPACITY_BYTES = 32 * 2**20
_WAKE_BYTES = 2**20
_ITEM_OVERHEAD = 48
OBJECT_BYTES = 400
_LARGEST_CAPTURE = 16_384


def _unwrap(value: Any) -> Any:
    return value.item()  # NumPy and torch scalars. Anything else raises, and takes the slow path.


class _Captured(Sample, array_like=True):
    """A queued sample. Decoding one proves that its values need no coercion."""


class _RunOnly(msgspec.Struct, array_like=True, gc=False):
    run: msgspec.Raw


class _Stamped(msgspec.Struct, array_like=True, gc=False):
    time: float
    sample: _RunOnly


_encode = msgspec.msgpack.Encoder(enc_hook=_unwrap).encode
_decode_clean = msgspec.msgpack.Decoder(tuple[float, _Captured]).decode
_decode_loose = msgspec.msgpack.Decoder(tuple[float, list[Any]]).decode
_decode_run = msgspec.msgpack.Decoder(_Stamped).decode
parse_sample({})  # msgspec studies a type at its first use, and would discard a handler's exception meanwhile.


class Refusal(NamedTuple):
    """A sample that cannot be counted."""

    run: str
    reason: str


class Intake:
    """Samples wait as MessagePack: that copies them whole in half a microsecond, and makes their size known.

    There is no lock: a signal handler may interrupt a caller anywhere and then wait for the sender.
    """

    def __init__(self, settings: Settings) -> None:
        self.chooser = Chooser()
        self.apply(settings)
        self.wakeups: SimpleQueue[None] = SimpleQueue()
        self.bytes_put = 0
        self._bytes_taken = 0
        self._items: deque[object] = deque()
        self._wake_at = _WAKE_BYTES
        self._overflow: dict[str, itertools.count[int]] = {}
        """By run. Unlike `+= 1`, `next` is one step, so no count is lost between threads."""
        self._overflow_taken: Counter[str] = Counter()

    def apply(self, settings: Settings) -> None:
        self.run, self._transcripts = settings.run, settings.destination.transcripts
        self.chooser.forget_steps()

    def put_fields(self, fields: Mapping[str, Any]) -> None:
        messages = next((fields[key] for key in MESSAGES_KEYS if fields.get(key) is not None), None)
        values = tuple(map(with_fallbacks(checked(fields)).get, FIELDS))
        self.put_values(values, messages if self._transcripts else None)

    def put_values(self, values: tuple[Any, ...], messages: object = None) -> None:
        """A value for each of `FIELDS`, of which the run is first."""
        try:
            item = _encode((time(), values))
            if len(item) > _LARGEST_CAPTURE:
                raise OverflowError
        except Exception as error:
            reraise_interrupt(error)
            try:
                item = _encode((time(), astuple(_parsed(values))))
            except Rejected as rejection:
                self.reject(_run_of(values[0], self.run), rejection)
                return
        if messages is not None and self._put_with_messages(item, messages):
            return
        size = len(item) + _ITEM_OVERHEAD
        waiting = self.bytes_put - self._bytes_taken + size
        if waiting > CAPACITY_BYTES:
            self._count_overflow(_run_of(values[0], self.run))
            return
        self.bytes_put += size
        self._items.append(item)
        if waiting > self._wake_at:
            self._wake_at = CAPACITY_BYTES
            self.wakeups.put(None)

    def _put_with_messages(self, item: bytes, messages: object) -> bool:
        """False if they are not kept."""
        sample = self.open(item, self.run)
        if isinstance(sample, Refusal) or (kept := self.chooser.choose(sample, messages, self._transcripts)) is None:
            return False
        self.put(Transcribed(item, kept), always=True)  # The chooser bounds these.
        self.wakeups.put(None)
        return True

    def put(self, item: object, *, always: bool = False) -> bool:
        """Queue something that is not a sample. A full queue drops it, unless it must `always` get through."""
        if fits := always or self.bytes_put - self._bytes_taken + OBJECT_BYTES <= CAPACITY_BYTES:
            self.bytes_put += OBJECT_BYTES
            self._items.append(item)
            if not self._wake_at:
                self._wake_at = CAPACITY_BYTES
                self.wakeups.put(None)
        return fits

    def wake_at_next(self) -> None:
        """Asks for a wakeup at the next item, and not only when many have come."""
        self._wake_at = 0

    def reject(self, run: str, error: Exception) -> None:
        reraise_interrupt(error)
        if not self.put(Refusal(run, describe(error))):
            self._count_overflow(run)

    def take(self, most: int) -> list[object]:
        items = [self._items.popleft() for _ in range(min(most, len(self._items)))]
        freed = sum([len(item) + _ITEM_OVERHEAD if type(item) is bytes else OBJECT_BYTES for item in items])
        # An empty queue sets the sizes right, should an interrupt have come between counting an item and adding it.
        put = self.bytes_put
        self._bytes_taken = min(self._bytes_taken + freed, put) if self._items else put
        self._wake_at = _WAKE_BYTES
        return items

    def __len__(self) -> int:
        return len(self._items)

    def take_overflow(self) -> Counter[str]:
        """The samples that have found the queue full since the last call, by run."""
        counts = Counter({run: next(count) - self._overflow_taken[run] for run, count in self._overflow.copy().items()})
        self._overflow_taken.update({run: count + 1 for run, count in counts.items()})  # Reading advanced it too.
        return +counts

    def _count_overflow(self, run: str) -> None:
        has_room = run in self._overflow or len(self._overflow) < limits.MAX_RUNS
        next(self._overflow.setdefault(run if has_room else limits.OTHER, itertools.count()))

    def open(self, item: bytes, default_run: str) -> Sample | Refusal:
        """The sample in a queued item."""
        sample: Sample | None
        try:
            captured_at, sample = _decode_clean(item)
        except msgspec.ValidationError:
            sample = None
        if sample is None or sample.error is not None:
            captured_at, values = _decode_loose(item)
            try:
                sample = _parsed(values)
            except Rejected as error:
                return Refusal(_run_of(values[0], default_run), describe(error))
        if sample.time is None:
            sample.time = captured_at
        return sample


def count_by_run(items: list[bytes], default_run: str) -> Counter[str]:
    """Of queued samples. No Python code runs for each, so busy threads cannot take the GIL in the middle."""
    counts: Counter[str] = Counter()
    for run, count in Counter(map(bytes, map(attrgetter("sample.run"), map(_decode_run, items)))).items():
        counts[_run_of(msgspec.msgpack.decode(run), default_run)] += count
    return counts


def _run_of(run: object, default: str) -> str:
    return shorten(run) if isinstance(run, str) and run else default


def _parsed(values: Sequence[Any]) -> Sample:
    """Values that were parsed once already end with the marks of the invalid ones."""
    sample = parse_sample(dict(zip(FIELDS, values, strict=False)))
    sample.invalid |= sum(values[len(FIELDS) :])
    return sample
