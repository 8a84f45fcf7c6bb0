"""JSON as programs write it: Python's own encoder emits NaN and Infinity, which the standard forbids."""

import json
import math
from typing import Any

import msgspec

from rolloutwatch_core.schema import limits

_decode = msgspec.json.Decoder().decode


def parse_json(text: bytes) -> Any:
    """Raises ValueError with a short message that quotes none of the text."""
    if len(text) > limits.MAX_JSON_VALUES and sum(map(text.count, b",[{")) > limits.MAX_JSON_VALUES:
        raise ValueError(f"JSON with more than {limits.MAX_JSON_VALUES:,} values")
    try:
        try:
            return _decode(text)
        except (ValueError, msgspec.DecodeError):
            return json.loads(text.decode("utf-8-sig"), strict=False)
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 at byte {error.start + 1}; save it as UTF-8") from None
    except RecursionError:
        raise ValueError("JSON nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg.removesuffix(' at').lower()} at column {error.colno}") from None


def spell_number(value: float) -> float | str:
    """For JSON that we write: "NaN", "Infinity" or "-Infinity" in quotes, which `float` and `Number` read back."""
    return value if math.isfinite(value) else json.dumps(value)


def parse_object(text: bytes) -> dict[str, Any]:
    value = parse_json(text)
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value
