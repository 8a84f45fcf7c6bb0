"""A receipt says which samples of a run a dump held when it was published, and under which producer.

It travels as the producer's name of an empty batch. So the stream app keeps it for as long as the run's own numbers.
"""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from rolloutwatch.files.dump_folders import shard_of
from rolloutwatch.readers.likeness import Prints

_MARK = "receipt1"
_HEAD_SAMPLES = 32


class Changed(ValueError):
    """The dump was published with other results."""


class Receipt(NamedTuple):
    """All but `producer` and `samples` are checksums."""

    producer: str
    samples: int
    first: str
    """Of which rollout came first."""
    path: str
    name: str
    """Of the file's name and its folder's."""
    shard: str
    head: str
    """Of the first few results."""
    rollouts: str
    results: str

    @classmethod
    def of(cls, producer: str, path: Path, prints: Prints, samples: int | None = None) -> "Receipt":
        rollouts, results = prints.rollouts[:samples], prints.results[:samples]
        places = [ascii(place).encode() for place in (path.parts, path.parts[-2:], shard_of(path))]
        parts = (
            rollouts[:1].tobytes(),
            *places,
            results[:_HEAD_SAMPLES].tobytes(),
            rollouts.tobytes(),
            results.tobytes(),
        )
        return cls(producer, len(results), *(blake2b(part, digest_size=6).hexdigest() for part in parts))

    @classmethod
    def decode(cls, name: str) -> "Receipt | None":
        mark, *parts = name.split("/")
        if mark != _MARK or len(parts) != len(cls._fields) or not parts[1].isdecimal():
            return None
        return cls(parts[0], int(parts[1]), *parts[2:])

    def encode(self) -> str:
        return "/".join(map(str, (_MARK, *self)))


def producer_for(new: Receipt, path: Path, prints: Prints, earlier: Iterable[Receipt]) -> str:
    """The producer under which these samples, or the first of them, were published, or else their own.

    `earlier` are the run's receipts with the same first rollout. Raises `Changed`.
    """
    longest = {old.producer: old for old in sorted(earlier, key=lambda old: old.samples)}
    has_changed = False
    for old in sorted(longest.values(), key=lambda old: old.path != new.path):
        is_same_file = old.path == new.path or old.producer == new.producer
        if not (is_same_file or (old.shard == new.shard and prints.are_distinctive)):
            continue
        part = Receipt.of(old.producer, path, prints, old.samples)
        if part.results == old.results or (new.samples < old.samples and part.head == old.head):
            return old.producer
        # Workers may number their rollouts alike. So elsewhere it also takes equal times, or the same name.
        is_moved = prints.are_timed or (prints.are_named and old.name == new.name)
        has_changed |= is_same_file or (is_moved and part.rollouts == old.rollouts)
    if has_changed:
        raise Changed
    return new.producer
