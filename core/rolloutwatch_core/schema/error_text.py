"""Splits an error into the type that is counted and a message that is safe to show."""

import re
from functools import lru_cache

from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.secrets import scrub

UNKNOWN_TYPE = "unknown"

_TYPE = re.compile(r"[A-Za-z_][\w.-]{0,99}")


@lru_cache(maxsize=256)
def split_error(error: str) -> tuple[str, str]:
    """The type, and the whole error, scrubbed and cut short. Free text never becomes a type: types are labels."""
    text = scrub(error)
    kind = text.partition(":")[0].strip()
    if len(text) > limits.MAX_MESSAGE_LENGTH:
        text = text[: limits.MAX_MESSAGE_LENGTH - 1] + "…"
    return kind if _TYPE.fullmatch(kind) else UNKNOWN_TYPE, text
