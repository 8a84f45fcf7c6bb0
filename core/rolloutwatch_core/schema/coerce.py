"""Turns values as people send them into plain ones. Each function raises ValueError or TypeError for the rest."""

import enum
import math
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.interrupts import ignoring, reraise_interrupt
from rolloutwatch_core.schema.secrets import may_hold_secrets, scrub_name

PLACE = r"\A(?:(?i:https?)://\S+|\S[^\r\n]*#\d\S*)\Z"
"""Where a transcript is: a URL, or a path and a line."""

_ABSENT_WORDS = {"", "none", "null"}
_TRUTH = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_SCRUBBED_LENGTH = 2000
"""Enough of a text to scrub before it is cut, so that a cut never exposes half a secret."""


def plain(value: Any) -> Any:
    """Unwrap NumPy and torch scalars and enum members."""
    if isinstance(value, enum.Enum):
        return value.value
    return value.item() if hasattr(value, "item") else value


def _encodable(text: str) -> str:
    return str.encode(text, errors="backslashreplace").decode()


def shorten(text: str) -> str:
    """Fit a name under the cap. The checksum keeps long names distinct."""
    text = _encodable(text)
    if len(text) <= limits.MAX_NAME_LENGTH:
        return text
    head = scrub_name(text[:_SCRUBBED_LENGTH])[: limits.MAX_NAME_LENGTH - 9]
    return f"{head}~{zlib.crc32(text.encode()):08x}"


def safe_name(text: str) -> str:
    """Without secrets, and under the cap."""
    return shorten(scrub_name(shorten(text)))


def safe_names(texts: list[str]) -> list[str]:
    return list(map(safe_name, texts)) if may_hold_secrets(texts) else texts


def name(value: Any) -> str | None:
    value = plain(value)
    if isinstance(value, float):
        if math.isnan(value):  # How pandas writes an empty cell.
            return None
        value = int(value) if value.is_integer() else value
    is_uuid = type(value).__name__ == "UUID"  # By name, to spare every worker the import.
    if isinstance(value, bool) or not (is_uuid or isinstance(value, str | int | float)):
        raise TypeError("not a name")
    return shorten(str(value)) or None


def word(value: Any) -> str | None:
    """A trimmed string; unlike `name`, it refuses numbers."""
    value = plain(value)
    if not isinstance(value, str):
        raise TypeError("not a string")
    return shorten(value.strip()) or None


def stop_reason(value: Any) -> str | None:
    value = plain(value)
    return word(value.partition(":")[0] if isinstance(value, str) else value)


def tag(value: Any) -> str | None:
    value = plain(value)
    return str(value).lower() if isinstance(value, bool) else name(value)


def transcript(value: Any) -> str | None:
    """Refuses what looks like the conversation itself. A place is never cut, since it would then lead nowhere."""
    if isinstance(value, float) and math.isnan(value):
        return None
    value = os.fspath(value)
    if not isinstance(value, str):
        raise TypeError("not a string")
    place = _encodable(value[: limits.MAX_TRANSCRIPT_LENGTH + 1]).strip()
    if max(len(value), len(place)) > limits.MAX_TRANSCRIPT_LENGTH or (place and not re.match(PLACE, place)):
        raise ValueError("neither a URL nor path#line")
    return place or None


def signal(value: Any) -> float | None:
    """Unlike a score, it may be NaN or infinite."""
    return _number(_TRUTH.get(value.strip().lower(), value) if isinstance(value, str) else value)


def _number(value: Any) -> float | None:
    value = plain(value)
    if isinstance(value, str) and value.strip().lower() in _ABSENT_WORDS:
        return None
    if isinstance(value, bytes):
        raise TypeError("not a number")
    try:
        return float(value)
    except OverflowError as failure:
        reraise_interrupt(failure)
        return math.inf if value > 0 else -math.inf


def score(value: Any) -> float | None:
    """A reward or an extra: None when it is not finite."""
    number = signal(value)
    return number if number is not None and abs(number) <= limits.MAX_MAGNITUDE else None


def amount(value: Any, most: float = limits.MAX_COUNT) -> float | None:
    if isinstance(value, str) and value.startswith("P"):  # ISO 8601, which is also how `emit` captures a timedelta.
        value = msgspec.convert(value, timedelta)
    if isinstance(value, timedelta):
        value = value.total_seconds()
    number = _number(value)
    if number is not None and (isinstance(plain(value), bool) or not 0 <= number <= most):
        raise ValueError("out of range")
    return number


def whole(value: Any, most: float = limits.MAX_COUNT) -> int | None:
    number = amount(value, most)
    if number is not None and not number.is_integer():
        raise ValueError("not a whole number")
    return None if number is None else int(number)


def flag(value: Any) -> bool | None:
    value = plain(value)
    if isinstance(value, str):
        text = value.strip().lower()
        return None if text in _ABSENT_WORDS else flag(_TRUTH.get(text))
    if value not in (0, 1):
        raise ValueError("not a bool")
    return bool(value)


def timestamp(value: Any) -> float | None:
    """Unix seconds, from those or ISO 8601. A time without a zone is UTC."""
    if isinstance(value, str):
        with ignoring(ValueError):
            return amount(value, limits.MAX_TIME)
        try:
            value = msgspec.convert(value.strip(), datetime)
        except msgspec.ValidationError as failure:
            reraise_interrupt(failure)
            value = datetime.fromisoformat(value.strip())
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=timezone.utc)).timestamp()
    return amount(value, limits.MAX_TIME)


def error(value: Any) -> str | None:
    """`Type: message`. Whatever is not empty or false is an error, even when it cannot be printed."""
    if isinstance(value, BaseException):
        kind, message = type(value).__name__, ""
        with ignoring(Exception):
            message = str(value)
    elif isinstance(value, type):
        kind, message = value.__name__, ""
    elif isinstance(value, Mapping) and value:
        kind, message = str(value.get("type") or "unknown"), str(value.get("message") or "")
    else:
        return _error_of_other(plain(value))
    return _encodable(f"{kind}: {message[:_SCRUBBED_LENGTH]}" if message else kind)


def _error_of_other(value: Any) -> str | None:
    if isinstance(value, str):
        text = value[:_SCRUBBED_LENGTH].strip()
        return None if text.lower() in {*_ABSENT_WORDS, "false"} else _encodable(text)
    return "unknown" if value and value == value else None


def extras(value: Any) -> dict[str, float]:
    """Flattened. It stops one past the cap."""
    found: dict[str, float] = {}
    for visited, (key, leaf) in enumerate(leaves(mapping(value))):
        if len(found) > limits.MAX_EXTRAS_IN_SAMPLE or visited > 8 * limits.MAX_EXTRAS_IN_SAMPLE:
            break
        with ignoring(Exception):
            if key and (number := score(leaf)) is not None:
                found[shorten(key)] = number
    return found


def mapping(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, str):  # A cell of a CSV file.
        value = msgspec.json.decode(value or "{}")
    elif isinstance(value, list) and all(isinstance(pair, tuple) for pair in value):  # A map of a Parquet file.
        value = dict(value)
    if not isinstance(value, Mapping):
        raise TypeError("not a mapping")
    return value


def leaves(
    tree: Mapping[Any, Any], prefix: str = "", depth: int = limits.MAX_EXTRAS_DEPTH
) -> Iterator[tuple[str, Any]]:
    """The values of nested mappings, under names such as `outer/inner`."""
    for key, value in list(tree.items()):
        if isinstance(value, Mapping) and depth > 1:
            yield from leaves(value, f"{prefix}{key}/", depth - 1)
        else:
            yield f"{prefix}{key}", value
