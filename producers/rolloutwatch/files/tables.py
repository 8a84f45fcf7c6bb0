"""CSV, with any of the usual delimiters and with lines above its headings."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from rolloutwatch.files.allowance import MAX_COLUMNS, VALUE_BYTES
from rolloutwatch.files.base import Container, Row, Unreadable
from rolloutwatch.files.opening import open_text
from rolloutwatch.files.usual_names import KNOWN_NAMES, plain_name
from rolloutwatch_core.schema.limits import MAX_JSON_VALUES
from rolloutwatch_core.schema.sample import KEYS

MAX_ROW_CHARACTERS = 32 * 2**20
"""The `csv` module takes four bytes for each, and the cells as many again."""
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 20
_UNIT = re.compile(r"[-\u2013\u2014%#]*|[(\[]\D{1,20}[)\]]|m?s|sec|seconds|min|tokens|turns|count")
_TOTALS = {spelt for word in ("Average", "Grand Total", "Mean", "Overall", "Total") for spelt in (word, word.upper())}


def _column_name(cell: str) -> str:
    """The field that a heading means, whatever its case and spacing."""
    return name if (name := plain_name(cell)) in KEYS else cell.strip()


def find_header(head: str, is_named_as_a_table: bool = False) -> tuple[int, str] | None:
    """How many lines come before the heading row, and the delimiter."""
    lines = io.StringIO(head, newline="").readlines()[: 2 * _HEADER_WITHIN_LINES]
    best, found = 0, None
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            known = len(
                KNOWN_NAMES.intersection(plain_name(cell.strip().strip("\"'")) for cell in line.split(delimiter))
            )
            if known > best:
                best, found = known, (number, delimiter)
        if best > 1:
            break
    return _widest_row(lines) if found is None and is_named_as_a_table else found


def _widest_row(lines: list[str]) -> tuple[int, str]:
    """With no heading that we know: the first row that fills as many cells as most rows do."""
    best, found = (0, 0), (0, ",")
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
            filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
            for width, count in Counter(len(row) for row in rows if len(row) > 1).most_common(1):
                if (count, width) > best:
                    most = max(cells for cells, row in zip(filled, rows, strict=True) if len(row) == width)
                    best, found = (count, width), (filled.index(most), delimiter)
    return found


class Csv(Container):
    delimiter: str

    def __init__(self, path: Path, skipped_lines: int, delimiter: str) -> None:
        super().__init__(path)
        self.skipped_lines = skipped_lines
        self.delimiter = delimiter
        self._characters = self._cells = 0

    def rows(self, *, final: bool) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        with open_text(self.path) as (stream, raw, allowance):
            lines, unpacked, bad = self._lines(stream, final), 0, 0
            for _ in range(self.skipped_lines):
                next(lines, None)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            try:
                headings = next(reader, [])
                columns, is_first = _columns(headings), True
                for cells in reader:
                    is_row = any(map(str.strip, cells)) and cells != headings and not (is_first and _are_units(cells))
                    is_first = False
                    row = self._fields(columns, cells) if is_row else None
                    unpacked, bad = unpacked + self._characters + VALUE_BYTES * len(cells), bad + isinstance(row, str)
                    self._characters = self._cells = 0
                    if allowance:
                        allowance.check(unpacked, reader.line_num, bad)
                    self.bytes_read = raw.tell()
                    if row is not None:
                        yield self.skipped_lines + reader.line_num, row
            except csv.Error as error:
                raise Unreadable(f"not CSV from line {self.skipped_lines + reader.line_num} on: {error}") from None

    def _fields(self, columns: list[str], cells: list[str]) -> dict[str, Any] | str:
        if any(columns[len(cells) :]) or any(cells[len(columns) :]):
            return f"{len(cells)} cells under {len(columns)} headings"
        if len(cells) > 1 and cells[0].strip() in _TOTALS:
            return f"it begins with {cells[0].strip()}, so it was taken for a summary of the other rows"
        return {column: cell.strip() or None for column, cell in zip(columns, cells, strict=False)}

    def _lines(self, stream: IO[bytes], final: bool) -> Iterator[str]:
        """A quoted cell can span lines, so the limits count from the end of the last row."""
        text, count = io.TextIOWrapper(stream, "utf-8", newline=""), 0
        while line := text.readline(MAX_ROW_CHARACTERS + 1):
            count = count + 1 if self._characters else 1
            self._characters += len(line)
            self._cells += line.count(self.delimiter)
            if self._characters > MAX_ROW_CHARACTERS:
                raise Unreadable(f"a row is longer than {MAX_ROW_CHARACTERS >> 20} MiB, or a quote is never closed")
            if max(self._cells, count) > MAX_JSON_VALUES:
                raise Unreadable(f"a row has more than {MAX_JSON_VALUES:,} delimiters or lines")
            if final or line.endswith(("\n", "\r")):
                yield line


def _are_units(cells: list[str]) -> bool:
    return len(cells) > 2 and all(_UNIT.fullmatch(cell.strip()) for cell in cells)


def _columns(headings: list[str]) -> list[str]:
    if len(headings) > MAX_COLUMNS:
        raise Unreadable(f"it has more than {MAX_COLUMNS:,} columns")
    columns = list(map(_column_name, headings))
    for name, count in Counter(columns).items():
        if count > 1 and plain_name(name) in KNOWN_NAMES:
            raise Unreadable(f"two columns are called {name}")
    return columns
