"""Keeps a few conversations of each kind in each step, in private files on the worker's own disk."""

import os
from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec

from rolloutwatch.notices import describe, warn
from rolloutwatch.settings import Destination
from rolloutwatch.transport.free_space import FreeSpace
from rolloutwatch.transport.local_log import open_private
from rolloutwatch.transport.rolling import RollingFiles
from rolloutwatch_core.schema.interrupts import reraise_interrupt
from rolloutwatch_core.schema.sample import DEFAULT_SPLIT, Sample

FOLDER = "transcripts"
SUFFIX = ".transcripts"
"""Not `.jsonl`, or whatever reads the local log's folder would count each line as a sample."""
VERSION = 1

_MOST_KINDS = 32
_OPEN_STEPS = 256
_MOST_WAITING_BYTES = 16 * 2**20


class Transcribed(NamedTuple):
    """A queued sample, and its messages as JSON."""

    item: bytes
    messages: bytes


def waiting_size(messages: bytes) -> int:
    return len(messages) + 1024  # The sample waits with them.


def kind_of(sample: Sample) -> Hashable:
    """Its worst failure. Rollouts with none are kinds too, by stop reason and payment, to be read beside the rest."""
    if sample.error:
        kind = sample.error.partition(":")[0]
        return "error", kind if " " not in kind else ""
    status = sample.reward_status
    if status == "fallback" or (sample.reward is None and status != "deferred"):
        return "reward missing", status
    if sample.response_tokens == 0:
        return "empty"
    failed_tools = [name for name, use in (sample.tools or {}).items() if use.errors]
    if failed_tools or sample.tool_errors:
        return "tool", min(failed_tools, default="")
    if sample.repetitive:
        return "repetitive"
    return "stop", sample.rollout_stop_reason or (sample.stop_reason or "").partition(":")[0], (sample.reward or 0) > 0


class Chooser:
    """Runs on the callers' threads, so that only the conversations that are kept are ever copied."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Counter[Hashable]] = {}
        self.bytes_chosen = self.bytes_written = 0

    def forget_steps(self) -> None:
        self._kept = {}

    def choose(self, sample: Sample, messages: object, of_each_kind: int) -> bytes | None:
        """The messages as JSON, if they are to be kept."""
        kinds, kind = self._kinds_in_step(sample), kind_of(sample)
        if kind not in kinds and len(kinds) >= _MOST_KINDS:
            kind = "other"
        if kinds[kind] >= of_each_kind or sample.transcript is not None:
            return None
        kinds[kind] += 1  # Even if it fails below, so that a step's cost stays bounded.
        try:
            encoded = _encode(messages)
        except Exception as error:  # Users' objects raise what they like.
            reraise_interrupt(error)
            warn("transcript", f"a transcript was not kept, since its messages are not JSON: {describe(error)}")
            return None
        if self.bytes_chosen - self.bytes_written + len(encoded) > _MOST_WAITING_BYTES:
            warn("transcript", "a transcript was not kept, since at most 16 MiB of them may wait for the disk")
            return None
        self.bytes_chosen += waiting_size(encoded)
        return encoded

    def _kinds_in_step(self, sample: Sample) -> Counter[Hashable]:
        key = sample.run, sample.attempt, sample.split or DEFAULT_SPLIT, sample.step or 0
        if (kinds := self._kept.get(key)) is None:
            kinds = self._kept.setdefault(key, Counter())
            for oldest in list(self._kept)[:-_OPEN_STEPS]:
                self._kept.pop(oldest, None)
        return kinds


class Writer:
    """Runs on the sender's thread."""

    def __init__(self, destination: Destination) -> None:
        self._mode = destination.file_mode
        self._files = RollingFiles(
            destination.directory / FOLDER, os.urandom(8).hex(), SUFFIX, destination.transcript_retention
        )
        self._free = FreeSpace(self._files.directory, destination.free_bytes)
        self._path: Path | None = None
        self._lines = 0

    def write(self, sample: Sample, run: str, messages: bytes) -> str | None:
        """Returns `path#line`, counting from 1, or None if the disk refused."""
        line = _encode(
            {
                "version": VERSION,
                "run": sample.run or run,
                "split": sample.split or DEFAULT_SPLIT,
                "step": sample.step or 0,
                "id": None if sample.id is None else str(sample.id),
                "messages": msgspec.Raw(messages),
            }
        )
        try:
            self._free.take(len(line) + 1)
            if (path := self._files.path_for(len(line) + 1)) != self._path:
                self._path, self._lines = path, 0
            with open_private(path, self._mode) as file:
                if file.write(line + b"\n") <= len(line):
                    raise OSError("the disk is full")
        except OSError as error:
            self._files.roll()  # A torn line would shift all that follow it.
            warn("transcript", f"cannot keep transcripts in {self._files.directory}: {error}")
            return None
        self._lines += 1
        return f"{path}#{self._lines}"


def _plain(value: Any) -> Any:
    """The objects of model SDKs, and arrays. Of any other only the type is kept, since it might hold a credential."""
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if isinstance(value, Mapping | SimpleNamespace):
        return dict(value) if isinstance(value, Mapping) else vars(value)
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
