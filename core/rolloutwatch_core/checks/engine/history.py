"""The past of every series of one split, in little memory: older steps are summed into ever longer blocks."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from rolloutwatch_core.aggregate.columns import Array
from rolloutwatch_core.formats.compression import compress_often, decompress
from rolloutwatch_core.schema import limits

Key = tuple[str, str, str]
"""The name of a series, its subject and its source."""

_SINGLE_STEPS = 8
_BLOCKS_OF_A_SIZE = 4
_LONGEST_BLOCK = 64
"""Together these keep about 500 steps in 30 blocks, and date a change to within a quarter of its age."""


class Sums(NamedTuple):
    """The fields of points, added up over some steps."""

    weight: Array
    total: Array
    units: Array
    square: Array
    pending: Array
    steps: Array
    scatter: Array
    """The squared differences between successive steps, each scaled to one rollout. A slow trend hardly adds to it."""


_FIELDS = len(Sums._fields)
_NO_POINT = (0.0,) * 7
_KNOWN_AT_ZERO = [Sums._fields.index(name) for name in ("weight", "units", "steps")]


class Block(msgspec.Struct, array_like=True, frozen=True, gc=False):
    position: int
    """How many steps came before it."""
    size: int
    first_step: int
    last_step: int
    packed: bytes
    """Its sums by field and series, compressed, since these are most of the memory that a live run takes."""

    @property
    def sums(self) -> bytes:
        return _unpacked(self.packed)


@lru_cache(maxsize=256)
def _unpacked(packed: bytes) -> bytes:
    return decompress(packed, limits.MAX_STATE_RECORD_BYTES)


def _packed(sums: Array) -> bytes:
    return compress_often(sums.tobytes())


class History(msgspec.Struct, frozen=True, gc=False):
    keys: tuple[Key, ...] = ()
    blocks: tuple[Block, ...] = ()
    """The newest first."""
    latest: bytes = b""
    """Each series' last mean and weight, and its floor and top."""

    @property
    def position(self) -> int:
        """Of the newest step."""
        return self.blocks[0].position + self.blocks[0].size - 1 if self.blocks else -1

    @property
    def columns(self) -> dict[Key, int]:
        return _columns(self.keys)

    @property
    def subjects(self) -> dict[str, dict[str, list[str]]]:
        """By source and series."""
        return _subjects(self.keys)

    def sums(self) -> Array:
        """By field, block and series."""
        joined = np.frombuffer(b"".join([block.sums for block in self.blocks]))
        return joined.reshape(len(self.blocks), _FIELDS, len(self.keys)).transpose(1, 0, 2)

    def bounds(self) -> Array:
        return _rows(self.latest, 4)[2:]

    def blocks_since(self, position: int) -> int:
        """How many hold steps from that position on."""
        return sum([block.position + block.size > position for block in self.blocks])

    def blocks_after(self, position: int) -> int:
        """How many hold only steps after that position."""
        return sum([block.position > position for block in self.blocks])

    def after(
        self, step: int, points: Mapping[Key, tuple[float, ...]], widening: tuple[str, ...], is_dense: bool
    ) -> "History":
        """Every key must have its column. The range of the `widening` series only ever grows.

        Steps that are not `is_dense`, as in validation, differ by what was learned between them, so that is no scatter.
        """
        flat = chain.from_iterable([points.get(key, _NO_POINT) for key in self.keys])
        values = np.fromiter(flat, float, len(_NO_POINT) * len(self.keys)).reshape(-1, len(_NO_POINT)).T
        earlier, weight = _rows(self.latest, 4), values[0]
        mean, is_there = values[1] / (weight + 1e-300), weight > 0
        scatter = (mean - earlier[0]) ** 2 * (is_dense * weight * earlier[1] / (weight + earlier[1] + 1e-300))
        sums = np.concatenate((values[:5], (is_there, scatter)))
        widest = np.minimum(earlier[2], values[5]), np.maximum(earlier[3], values[6])
        bounds = np.where(_among(self.keys, widening) & (earlier[1] > 0), widest, values[5:])
        latest = np.where(is_there, np.concatenate(((mean, weight), bounds)), earlier)
        blocks = _merged([Block(self.position + 1, 1, step, step, _packed(sums)), *self.blocks])
        return History(self.keys, blocks, latest.tobytes())

    def with_series(self, new: Mapping[Key, Key | None]) -> "History":
        """One that comes with another's key was 0 in all of that one's steps."""
        copied = [(place, self.columns[key]) for place, key in enumerate(new.values()) if key in self.columns]

        def widened(table: Array, rows: list[int]) -> Array:
            added = np.zeros((len(table), len(new)))
            for place, column in copied:
                added[rows, place] = table[rows, column]
            return np.hstack((table, added))

        latest = widened(_rows(self.latest, 4), [1, 3])
        return self._reshaped((*self.keys, *new), latest, lambda sums: widened(sums, _KNOWN_AT_ZERO))

    def without(self, source: str, shared: frozenset[str]) -> "History":
        """The `shared` series belong to no source."""
        kept = [column for key, column in self.columns.items() if key[2] != source or key[0] in shared]
        keys = tuple([self.keys[column] for column in kept])
        return self._reshaped(keys, _rows(self.latest, 4)[:, kept], lambda sums: sums[:, kept])

    def before(self, step: int) -> "History":
        """What is left when a run resumes from that step."""
        abandoned = next((at for at, block in enumerate(self.blocks) if block.last_step < step), len(self.blocks))
        latest = _rows(self.latest, 4) * [[1], [0], [1], [1]]
        return History(self.keys, self.blocks[abandoned:], latest.tobytes())

    def _reshaped(self, keys: tuple[Key, ...], latest: Array, change: Callable[[Array], Array]) -> "History":
        blocks = [replace(block, packed=_packed(change(_rows(block.sums, _FIELDS)))) for block in self.blocks]
        return History(keys, tuple(blocks), latest.tobytes())


def _rows(table: bytes, count: int) -> Array:
    return np.frombuffer(table).reshape(count, len(table) // 8 // count)


def _merged(blocks: list[Block]) -> tuple[Block, ...]:
    """Where there are too many blocks of one size, the oldest two become one of the next."""
    start, size, most = 0, 1, _SINGLE_STEPS
    while start + most < len(blocks) and blocks[start + most].size == size:
        if size == _LONGEST_BLOCK:
            return tuple(blocks[:-1])
        start += most - 1
        newer, older = blocks[start : start + 2]
        sums = _packed(np.frombuffer(newer.sums) + np.frombuffer(older.sums))
        size, most = 2 * size, _BLOCKS_OF_A_SIZE
        blocks[start : start + 2] = [Block(older.position, size, older.first_step, newer.last_step, sums)]
    return tuple(blocks)


@lru_cache(maxsize=256)
def _columns(keys: tuple[Key, ...]) -> dict[Key, int]:
    return {key: column for column, key in enumerate(keys)}


@lru_cache(maxsize=256)
def _among(keys: tuple[Key, ...], names: tuple[str, ...]) -> Array:
    return np.array([key[0] in names for key in keys], bool)


@lru_cache(maxsize=256)
def _subjects(keys: tuple[Key, ...]) -> dict[str, dict[str, list[str]]]:
    subjects: dict[str, dict[str, list[str]]] = {}
    for name, subject, source in keys:
        subjects.setdefault(source, {}).setdefault(name, []).append(subject)
    return subjects
