"""The checks' state as bytes. It is a cache: one from other code or other settings is ignored, never upgraded."""

from functools import cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from rolloutwatch_core.checks.findings import Finding
from rolloutwatch_core.checks.incidents import Entry
from rolloutwatch_core.checks.messages import findings_of
from rolloutwatch_core.checks.replay import Judged, Shortcut
from rolloutwatch_core.checks.rulebook import Rulebook
from rolloutwatch_core.checks.settings import DiagnosisConfig
from rolloutwatch_core.checks.split_state import SplitState
from rolloutwatch_core.formats.compression import compress_often, decompress
from rolloutwatch_core.schema import limits

VERSION = 2
"""Raise it when a rule comes to mean something else by the same state. A change of types is noticed without that."""

_HEADER_BYTES = 9
_encode = msgspec.msgpack.Encoder().encode


def pack(states: dict[str, SplitState], rulebook: Rulebook) -> bytes:
    packed = {
        split: replace(state, rules={name: _encode(own) for name, own in state.rules.items()})
        for split, state in states.items()
    }
    return _header(rulebook) + compress_often(_encode(packed))


def unpack(checkpoint: bytes, rulebook: Rulebook) -> dict[str, SplitState]:
    """Empty if it cannot be used."""
    if not checkpoint.startswith(header := _header(rulebook)):
        return {}
    try:
        states = msgspec.msgpack.decode(
            decompress(checkpoint[len(header) :], limits.MAX_STATE_RECORD_BYTES), type=dict[str, SplitState]
        )
        for state in states.values():
            for name, own in state.rules.items():
                state.rules[name] = msgspec.msgpack.decode(own, type=rulebook.rules[name].state_type)
    except (ValueError, KeyError, TypeError):
        return {}
    return states


def pack_shortcuts(shortcuts: dict[str, Shortcut], rulebook: Rulebook) -> bytes:
    states = pack({split: one.state for split, one in shortcuts.items()}, rulebook)
    return _encode((states, {split: one.steps for split, one in shortcuts.items()}))


def unpack_shortcuts(packed: bytes, rulebook: Rulebook) -> dict[str, Shortcut]:
    """Empty if it cannot be used."""
    try:
        states, steps = msgspec.msgpack.decode(packed, type=tuple[bytes, dict[str, list[Judged]]])
    except msgspec.DecodeError:
        return {}
    return {split: Shortcut(steps[split], state) for split, state in unpack(states, rulebook).items()}


class _Concluded(msgspec.Struct):
    entries: list[Entry] = []


def findings_in(checkpoint: bytes) -> list[Finding]:
    """Those of a checkpoint of release 0.1, whatever its settings. Its stores kept them nowhere else."""
    try:
        states = msgspec.msgpack.decode(checkpoint[_HEADER_BYTES:], type=dict[str, _Concluded])
    except msgspec.DecodeError:
        return []
    return findings_of([entry for state in states.values() for entry in state.entries])


def _header(rulebook: Rulebook) -> bytes:
    settings = [getattr(rulebook.config, section) for section in DiagnosisConfig.__struct_fields__]
    return bytes([VERSION]) + sha256(_shape() + msgspec.json.encode(settings, order="deterministic")).digest()[:8]


@cache
def _shape() -> bytes:
    types: list[Any] = [SplitState, *(rule.state_type for rule in Rulebook("", DiagnosisConfig()).rules.values())]
    return msgspec.json.encode(msgspec.json.schema_components(types), order="deterministic")
