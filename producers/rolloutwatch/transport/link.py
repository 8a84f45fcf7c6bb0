"""What the courier and `publish` need of the way to the monitor."""

from collections.abc import Iterable
from typing import Protocol


class Link(Protocol):
    """To Kafka, or to `serve --ingest`. It raises `Unreachable`. After a failure, close it and make another."""

    partitions: int
    """How many the samples topic had when the link was made."""
    rest_seconds: float
    """The pause that a worker leaves between requests. Batches wait in the spool, which takes less of its GIL."""

    def send(self, records: Iterable[tuple[str, bytes]], partitions: int) -> None:
        """Takes each record with its run, and the partition count to place it by. Returns when all are durable."""

    def close(self) -> None: ...
