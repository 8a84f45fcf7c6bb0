"""Opens a file as UTF-8 bytes, through whatever compression or byte order mark it has."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from rolloutwatch.files.allowance import Allowance
from rolloutwatch.files.base import Unreadable
from rolloutwatch_core.formats.compression import zstd

_BUFFER_BYTES = 2**20
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\x28\xb5\x2f\xfd": zstd.open}
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError)


class Opened(NamedTuple):
    stream: IO[bytes]
    raw: IO[bytes]
    """The file itself. It is `stream` too, unless something had to be undone."""
    allowance: Allowance | None
    """None unless the file is compressed."""


class _Transcoded(io.RawIOBase):
    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._text.read(max(len(buffer) // 4, 1)).encode()
        buffer[: len(data)] = data
        return len(data)


def _unpacked(path: Path, decompress: Any) -> Iterator[bytes]:
    """Damage is reported when the reading gets there."""
    with suppress(*_DAMAGED), decompress(path) as stream:
        yield from iter(partial(stream.read, _BUFFER_BYTES), b"")


@contextmanager
def open_text(path: Path) -> Iterator[Opened]:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb", _BUFFER_BYTES))
        raw, allowance, encoding = stream, None, "utf-8"
        try:
            for magic, decompress in _DECOMPRESSORS.items():
                if raw.peek(4).startswith(magic):
                    stream = stack.enter_context(decompress(raw))
                    allowance = Allowance(path.stat().st_size, partial(_unpacked, path, decompress))
                    break
            head = stream.peek(3)
            if head.startswith(codecs.BOM_UTF8):
                stream.read(len(codecs.BOM_UTF8))
            elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                stream = io.BufferedReader(_Transcoded(io.TextIOWrapper(stream, encoding := "utf-16")))
            yield Opened(stream, raw, allowance)
        except _DAMAGED as error:
            raise Unreadable(f"the compressed data are damaged or cut short ({error})") from None
        except UnicodeDecodeError:
            line = _first_bad_line(path, encoding)
            raise Unreadable(f"line {line} is not {encoding.upper()}; save the file as UTF-8") from None


def _first_bad_line(path: Path, encoding: str) -> int:
    """Text is decoded a block ahead of the rows, so their count does not say."""
    with path.open("rb") as raw:
        decompress = next((one for magic, one in _DECOMPRESSORS.items() if raw.peek(4).startswith(magic)), None)
        blocks = _unpacked(path, decompress) if decompress else iter(partial(raw.read, _BUFFER_BYTES), b"")
        line = 1
        try:
            for text in codecs.iterdecode(blocks, encoding):
                line += text.count("\n")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding).count("\n")
    return line
