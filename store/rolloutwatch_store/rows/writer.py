"""Turns the journal into Parquet files, merges the small ones and deletes the old ones.

A file is written whole and synced before the catalog names it, and deleted only after the catalog has let it go. So a
kill at any moment leaves at worst a file that nothing names, which the next start deletes.
"""

import os
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rolloutwatch_core.aggregate.columns import Columns
from rolloutwatch_core.formats.batch import decode_batch
from rolloutwatch_core.state.row_settings import RowsConfig
from rolloutwatch_store.rows import table
from rolloutwatch_store.rows.catalog import Catalog, File
from rolloutwatch_store.rows.engine import Engine, Session

FULL_ROWS = 200_000
_ROWS_AT_ONCE = 50_000
_BYTES_AT_ONCE = 2 * 2**20
"""Of compressed batches, which bounds the memory when samples have hundreds of extras."""
_JOURNAL_SECONDS = 300
_MERGED_AT_ONCE = 8
_SLICES = 16
"""A file holds at most this part of the age or the bytes allowed, so that retention takes small bites."""
_MEMORY_BYTES = 256 * 2**20


def path_of(folder: Path, file: File, rollup: str = "") -> Path:
    return folder / f"{file.name}{rollup and '.'}{rollup}.parquet"


def paths_of(folder: Path, file: File) -> list[Path]:
    return [path_of(folder, file, rollup) for rollup in ("", *(table.ROLLUPS if file.is_full else ()))]


def copy_to(session: Session, query: str, path: Path) -> int:
    """Writes a file that only its owner can read. Returns how many rows."""
    path.touch(mode=0o600)
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 32768, USE_TMP_FILE false"
    [(count,)] = session.run(f"COPY ({query}) TO {session.bind(str(path))} ({options})").fetchall()
    path.chmod(0o600)
    with path.open("rb+") as written:
        os.fsync(written.fileno())
    return int(count)


class Writer:
    """`mark` is always the last that the store has saved. Hold `lock` around every call but `reading`."""

    def __init__(self, folder: Path, catalog: Catalog, config: RowsConfig, spill_bytes: int) -> None:
        self.lock = threading.Lock()
        self.engine = Engine(folder, max(_MEMORY_BYTES, config.memory_bytes), 1, spill_bytes)
        self._folder, self._catalog, self._config = folder, catalog, config
        self._readers_lock = threading.Lock()
        self._readers: Counter[File] = Counter()
        self._retired: set[File] = set()

    @contextmanager
    def reading(self, run: str) -> Iterator[list[File]]:
        """A run's files, which stay on the disk until the reader is done."""
        with self._readers_lock:
            files = self._catalog.files(run)
            self._readers.update(files)
        try:
            yield files
        finally:
            with self._readers_lock:
                self._readers -= Counter(files)
            self._retire([])

    def _retire(self, files: Sequence[File]) -> None:
        with self._readers_lock:
            self._retired.update(files)
            for file in self._retired - self._readers.keys():
                self._retired.remove(file)
                for path in paths_of(self._folder, file):
                    path.unlink(missing_ok=True)

    def due(self, mark: int) -> list[str]:
        """The runs whose part of the journal is large or old enough to be worth a file."""
        oldest = time.time() - min(_JOURNAL_SECONDS, self._config.max_age_seconds / _SLICES)
        crowded = self._catalog.journal_bytes() > self._config.max_bytes / _SLICES
        waiting = self._catalog.waiting(mark)
        return [run for run, rows, arrived in waiting if crowded or rows >= _ROWS_AT_ONCE or arrived < oldest]

    def apply_drops(self, mark: int) -> None:
        """Before any later batch is written, so that the files hold only what came before each drop."""
        if not (drops := self._catalog.drops(mark)):
            return
        dropped: defaultdict[File, set[int]] = defaultdict(set)
        for _, run, origin in drops:
            for file in self._catalog.files(run, origin):
                dropped[file] |= self._catalog.origins_of(file) if origin is None else {origin}
        for file, origins in dropped.items():
            if self._catalog.origins_of(file) <= origins:
                self._delete(mark, [file])
            else:
                self._rewrite(mark, [file], without=origins)
        self._catalog.finish_drops(mark, drops)

    def write_some(self, run: str, mark: int) -> bool:
        """Moves some of a run's batches from the journal to a file. False if there were none."""
        self.apply_drops(mark)
        most_bytes = min(_BYTES_AT_ONCE, self._config.max_bytes // _SLICES)
        if not (entries := self._catalog.batches(run, mark, _ROWS_AT_ONCE, most_bytes)):
            return False
        columns = Columns.of([decode_batch(entry.batch) for entry in entries.values()])
        origins = np.repeat([entry.origin or 0 for entry in entries.values()], [e.rows for e in entries.values()])
        steps, arrived = columns["step"], max(entry.arrived for entry in entries.values())
        with self.engine.session() as session:
            file = File("", run, 0, 0, int(steps.min()), int(steps.max()), arrived, False)
            file = self._write(session, table.select(session, columns, origins), file)
        self._catalog.replace(mark, entries=entries, by=(file, set(origins.tolist())))
        return True

    def merge_some(self, run: str, mark: int) -> bool:
        """Merges files of like size and age, so that a row is rewritten only a few times. False if none are due."""
        by_age: defaultdict[float, list[File]] = defaultdict(list)
        for file in self._catalog.files(run):
            if not file.is_full:
                by_age[file.arrived * _SLICES // self._config.max_age_seconds].append(file)
        for files in by_age.values():
            by_size: defaultdict[int, list[File]] = defaultdict(list)
            for count, file in enumerate(files, 1):
                alike = by_size[file.rows.bit_length() // 3]
                alike.append(file)
                if self._fill_a_file(files[:count]) or len(alike) == _MERGED_AT_ONCE:
                    self._rewrite(mark, files[:count] if self._fill_a_file(files[:count]) else alike)
                    return True
        return False

    def _fill_a_file(self, files: list[File]) -> bool:
        rows, size = sum(file.rows for file in files), sum(file.bytes for file in files)
        return rows >= FULL_ROWS or size * _SLICES >= self._config.max_bytes

    def expire(self, mark: int) -> None:
        """Over the limit of bytes the largest run gives way, so that one run cannot push out the others' rows."""
        oldest = time.time() - self._config.max_age_seconds
        kept: defaultdict[str, list[File]] = defaultdict(list)
        sizes: Counter[str] = Counter()
        for file in self._catalog.files():
            if file.arrived < oldest:
                self._delete(mark, [file], expired=file.run)
            else:
                kept[file.run].append(file)
                sizes[file.run] += file.bytes
        while sizes.total() > self._config.max_bytes:
            [(run, _)] = sizes.most_common(1)
            file = kept[run].pop(0)
            sizes[run] -= file.bytes
            self._delete(mark, [file], expired=run)

    def _delete(self, mark: int, files: list[File], expired: str | None = None) -> None:
        self._catalog.replace(mark, files=files, expired=expired)
        self._retire(files)

    def _rewrite(self, mark: int, files: list[File], without: set[int] | None = None) -> None:
        origins = {origin for file in files for origin in self._catalog.origins_of(file)}
        dropped = origins & (without or set())
        first, last = min(file.first_step for file in files), max(file.last_step for file in files)
        file = File("", files[0].run, 0, 0, first, last, max(file.arrived for file in files), self._fill_a_file(files))
        with self.engine.session() as session:
            query = f"FROM {session.parquet([path_of(self._folder, old) for old in files])}"
            if dropped:
                query += f" WHERE NOT list_contains({session.bind(list(dropped))}, origin)"
            file = self._write(session, query, file)
        self._catalog.replace(mark, files=files, by=(file, origins - dropped))
        self._retire(files)

    def _write(self, session: Session, query: str, file: File) -> File:
        file = file._replace(name=secrets.token_hex(16))
        path = path_of(self._folder, file)
        try:
            rows = copy_to(session, query, path)
            for name, rollup in table.ROLLUPS.items() if file.is_full else ():
                copy_to(session, rollup.format(rows=session.parquet([path])), path_of(self._folder, file, name))
        except BaseException:
            self._retire([file])
            raise
        return file._replace(rows=rows, bytes=sum(path.stat().st_size for path in paths_of(self._folder, file)))
