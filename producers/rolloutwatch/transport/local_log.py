"""Append-only, checksummed files of batches: the local log, and the spool. docs/formats.md describes them."""

import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rolloutwatch_core.schema import limits

SUFFIX = ".rwlog"
MAGIC = b"\xc1RWLOG"
VERSION = 1
HEADER = MAGIC + bytes([VERSION]) + b"\n"

_MARK = b"\xc1FRM"
_FRAME = struct.Struct("<4sII")
_LARGEST_RECORD = limits.MAX_BATCH_BYTES + 4
_SEARCH_BYTES = 2**20
_APPENDING = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


def framed_size(record: bytes) -> int:
    return _FRAME.size + len(record)


def framed(records: Iterable[bytes]) -> bytes:
    return b"".join(_FRAME.pack(_MARK, len(record), zlib.crc32(record)) + record for record in records)


def append(path: Path, records: Iterable[bytes], mode: int) -> None:
    """Write all of the records or, raising OSError, none.

    The file is closed each time, because that is what makes the records visible on a network file system.
    """
    data = framed(records)
    try:  # In few system calls, since after each one a busy trainer keeps the GIL for its whole turn.
        descriptor = os.open(path, _APPENDING)
    except FileNotFoundError:
        open_private(path, mode).close()
        descriptor = os.open(path, _APPENDING)
    try:
        size = os.lseek(descriptor, 0, os.SEEK_END)
        try:
            remaining = memoryview(data if size else HEADER + data)
            while remaining:
                remaining = remaining[os.write(descriptor, remaining) :]
        except OSError:
            with suppress(OSError):
                os.ftruncate(descriptor, size)
            raise
    finally:
        os.close(descriptor)


def open_private(path: Path, mode: int) -> BinaryIO:
    """For appending, unbuffered. New files and folders get `mode`, whatever the umask."""
    _make_folder(path.parent, mode | (mode & 0o444) >> 2)
    # Not `open`, which is gone by the time that a finalizer emits.
    file = io.FileIO(path, "ab", opener=lambda name, flags: os.open(name, flags, mode))
    if not file.tell():
        with suppress(OSError):  # Some shared file systems have no modes.
            path.chmod(mode)
    return file


def _make_folder(folder: Path, mode: int) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, mode)
        with suppress(FileExistsError):
            folder.mkdir(mode)
            with suppress(OSError):
                folder.chmod(mode)


class Frame(NamedTuple):
    start: int
    end: int
    record: bytes | None
    """None for a damaged stretch."""


def read_frames(file: BinaryIO, start: int, *, final: bool) -> Iterator[Frame]:
    """From `start`, which is 0 or the end of a frame. Damage costs the frames that it touches and no others.

    An unfinished last frame is damage when the file is `final`, and otherwise is left for the next call.
    Raises ValueError when the file is not a log that this release reads.
    """
    position = start or check_header(file)
    while position:
        record = record_at(file, position)
        if record is not None:
            end = position + framed_size(record)
        elif (following := _next_sound_frame(file, position)) is not None:
            end = following
        elif (end := file.seek(0, os.SEEK_END)) <= position or not final:
            return
        if record is None and record_at(file, position) is not None:  # Its writer has just finished it.
            continue
        yield Frame(position, end, record)
        position = end


def check_header(file: BinaryIO) -> int:
    """Where the first frame starts, or 0 while the header is incomplete."""
    file.seek(0)
    header = file.read(len(HEADER))
    if HEADER.startswith(header):
        return len(HEADER) if header == HEADER else 0
    if header.startswith(MAGIC) and header[len(MAGIC)] > VERSION:
        raise ValueError(f"log format {header[len(MAGIC)]} is newer than this release reads; upgrade it")
    raise ValueError("not a rolloutwatch log")


def record_at(file: BinaryIO, position: int) -> bytes | None:
    file.seek(position)
    head = file.read(_FRAME.size)
    if len(head) < _FRAME.size:
        return None
    mark, length, checksum = _FRAME.unpack(head)
    if mark != _MARK or not 0 < length <= _LARGEST_RECORD:
        return None
    record = file.read(length)
    return record if len(record) == length and zlib.crc32(record) == checksum else None


def _next_sound_frame(file: BinaryIO, position: int) -> int | None:
    position += 1
    while True:
        file.seek(position)
        chunk = file.read(_SEARCH_BYTES)
        found = chunk.find(_MARK)
        while found >= 0:
            if record_at(file, position + found) is not None:
                return position + found
            found = chunk.find(_MARK, found + 1)
        if len(chunk) < _SEARCH_BYTES:
            return None
        position += len(chunk) - len(_MARK)
