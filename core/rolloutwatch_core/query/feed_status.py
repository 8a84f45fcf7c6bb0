"""What a feed says of itself."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from rolloutwatch_core.schema.inputs import Input


class Rejection(NamedTuple):
    """Something that could not be counted: a line of a file, a whole file, or an offset in a partition."""

    path: str
    line: int | None
    reason: str


class FeedStatus(NamedTuple):
    """How the feed of a monitor is doing. A feed replaces it whole."""

    ready: bool = False
    """It has caught up once, so its counters will not fall."""
    problem: str | None = None
    end_offsets: dict[str, int] | None = None
    """Of the samples topic, by partition. None without Kafka."""
    rejections: tuple[Rejection, ...] = ()
    """The first few."""
    rejected: dict[str, int] | None = None
    """All that the feed itself could not read, by reason."""
    inputs: tuple[Input, ...] = ()
    unreadable: Mapping[str, tuple[int, list[Rejection]]] = MappingProxyType({})
    """By run: how much of the files that hold it could not be read, and the first few cases."""
    files_waiting: int = 0
    """Files with something in them that is not counted yet."""
    unseen_since: Mapping[str, float] = MappingProxyType({})
    """By run: since when its folder has been away."""
