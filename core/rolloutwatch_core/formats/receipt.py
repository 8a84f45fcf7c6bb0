"""What `POST /api/ingest` answers. docs/ingest.md describes it."""

import msgspec

INGEST_PATH = "/api/ingest"


class Problem(msgspec.Struct):
    line: int
    """Or the place of a batch, or of an item of a JSON array. The first is 1."""
    error: str


class Receipt(msgspec.Struct):
    accepted: int
    """Lines or batches, which are now durable."""
    rejected: int
    problems: list[Problem]
    """The first of those that were rejected."""
    partitions: int


class Refused(Exception):
    """`status` is HTTP's. Except with 503, nothing of the request was written."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
