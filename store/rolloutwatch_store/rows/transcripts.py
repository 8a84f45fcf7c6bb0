"""Reads a rollout's conversation from where its `transcript` points, which anyone who can send a sample chooses."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from rolloutwatch_store.rows.request import Document

ReadMessages = Callable[[Path, str, str | None], list[Document]]
"""Takes a file, a place in it and the rollout's id. Raises OSError or ValueError unless that rollout is there."""

_PIECE_LENGTH = 20_000
_PAGE_LENGTH = 100_000
_PAGE_PIECES = 200
_CALLS_IN_PIECE = 50
_NAME_LENGTH = 200

NEVER_SENT = (
    "This rollout has no `transcript`. Rollouts read from dumps get one by themselves. A live loop can send a URL or "
    "path#line, or keep some conversations with ROLLOUTWATCH_TRANSCRIPTS."
)
HIDDEN = (
    "This monitor shows no conversations. Off loopback or behind a proxy, start `rolloutwatch serve` with "
    "--show-transcripts."
)
SIGNED_URL = r"(?s)^\s*([A-Za-z][\w+.-]*://)(?:[^/?]*@([^?]*).*|([^?]*)\?.*)"
"""A URL with a query or a user, which may let anyone read the conversation. Its groups hold the harmless rest."""


class _Refused(ValueError):
    pass


class Transcripts:
    """It opens only what resolves to one of `roots`, or to a file under one. It never fetches a URL."""

    def __init__(self, read: ReadMessages, roots: Sequence[Path]) -> None:
        self._read = read
        self._roots = [root.absolute() for root in roots]

    def _file(self, name: str) -> Path:
        """A relative path is looked for in each root. Whether a path outside them exists is not given away."""
        roots = [Path(os.path.realpath(root)) for root in self._roots]
        tried = [Path(os.path.realpath((root if root.is_dir() else root.parent) / name)) for root in roots]
        if not (allowed := [path for path in tried if any(map(path.is_relative_to, roots))]):
            raise _Refused(
                "it is outside the folders that this monitor was given. If this machine has the file, start "
                "`rolloutwatch serve` with --transcripts and its folder"
            )
        if (path := next(filter(Path.is_file, allowed), None)) is None:
            raise _Refused("the file has been moved or deleted, or is on another machine")
        return path

    def page(self, pointer: str, rollout_id: str | None, offset: int) -> Document:
        name, _, place = pointer.rpartition("#")
        try:
            messages = self._read(self._file(name), place, rollout_id)
        except (OSError, ValueError) as error:
            reason = str(getattr(error, "strerror", None) or error).rstrip(".")
            return {"problem": f"The transcript in {name} cannot be shown: {reason}."}
        shown: list[Document] = []
        length = 0
        for piece in islice((piece for message in messages for piece in _pieces(message)), offset, None):
            if length >= _PAGE_LENGTH or len(shown) == _PAGE_PIECES:
                return {"messages": shown, "next_offset": offset + len(shown)}
            shown.append(piece)
            length += len(piece["text"]) + sum(len(call["arguments"]) for call in piece["tool_calls"])
        return {"messages": shown}


def _cut(text: str) -> list[str]:
    parts = [text[start : start + _PIECE_LENGTH] for start in range(0, len(text), _PIECE_LENGTH)]
    return [part.encode(errors="replace").decode() for part in parts] or [""]


def _pieces(message: Document) -> Iterator[Document]:
    """One for a message of a usual size."""
    head = {**message, **{key: message[key] and _cut(message[key])[0][:_NAME_LENGTH] for key in ("role", "name")}}
    *texts, last = _cut(message["text"])
    for place, text in enumerate(texts):
        yield {**head, "text": text, "tool_calls": [], "continued": place > 0}
    piece, length = {**head, "text": last, "tool_calls": [], "continued": bool(texts)}, 0
    for call in message["tool_calls"]:
        for arguments in _cut(call["arguments"]):
            if length >= _PIECE_LENGTH or len(piece["tool_calls"]) == _CALLS_IN_PIECE:
                yield piece
                piece, length = {**head, "text": "", "tool_calls": [], "continued": True}, 0
            piece["tool_calls"].append({"name": _cut(call["name"])[0][:_NAME_LENGTH], "arguments": arguments})
            length += len(arguments)
    yield piece


def transcript_document(transcripts: Transcripts | None, pointer: str | None, id: str | None, offset: int) -> Document:
    empty: Document = {"url": None, "problem": None, "messages": [], "offset": offset, "next_offset": None}
    if pointer is None:
        return {**empty, "problem": NEVER_SENT}
    if transcripts is None and re.match(SIGNED_URL, pointer):
        return {**empty, "problem": HIDDEN}
    if re.match(r"https?://", pointer, re.IGNORECASE):
        return {**empty, "url": pointer}
    return {**empty, **(transcripts.page(pointer, id, offset) if transcripts else {"problem": HIDDEN})}
