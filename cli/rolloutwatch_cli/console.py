"""Output for people."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rolloutwatch_core.query.feed_status import Rejection


class Failure(Exception):
    """Ends the command with this one sentence and status 2."""


def printable(text: str) -> str:
    """Users' text must not move the cursor, or colour or retitle the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def complain(message: str) -> None:
    print(f"rolloutwatch: {printable(message)}", file=sys.stderr)


def describe_rejection(rejection: Rejection) -> str:
    place = rejection.path if rejection.line is None else f"{rejection.path}:{rejection.line}"
    return f"{place}: {rejection.reason}"


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """After `| head`, the command goes on to its usual status."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def start_logging(level: str = "info") -> None:
    """Kafka's clients log every retry as an error. We log each failure once, so theirs show only at `debug`."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for ours in "rolloutwatch_stream", "rolloutwatch_exporters":
        logging.getLogger(ours).setLevel(level.upper())
    # Never their own debug level, at which they log the exchange of credentials.
    for theirs in "kafka", "aiokafka", "faust", "mode", "asyncio":
        logging.getLogger(theirs).setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
