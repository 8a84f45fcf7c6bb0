"""What the folder of rows holds: the Parquet files, and a journal of what is still to be written to them."""

import math
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rolloutwatch_store.locking import connect

VERSION = 1
"""Of the catalog and the Parquet files together. A folder of another version is set aside."""

_LOG_BYTES = 8_000_000
_SCHEMA = f"""
CREATE TABLE marks(committed INTEGER, applied INTEGER);
INSERT INTO marks VALUES (0, 0);
CREATE TABLE journal(
    id INTEGER PRIMARY KEY AUTOINCREMENT, mark INTEGER, run TEXT, origin INTEGER, rows INTEGER, arrived REAL, batch BLOB
);
CREATE INDEX journal_by_run ON journal(run, mark, id, rows, arrived);
CREATE INDEX journal_drops ON journal(mark) WHERE rows = 0;
CREATE INDEX journal_by_origin ON journal(origin);
CREATE TABLE files(
    name TEXT PRIMARY KEY, run TEXT, rows INTEGER, bytes INTEGER, first_step INTEGER, last_step INTEGER,
    arrived REAL, is_full INTEGER
);
CREATE INDEX files_by_run ON files(run);
CREATE TABLE origins(file TEXT REFERENCES files ON DELETE CASCADE, origin INTEGER, PRIMARY KEY (file, origin));
CREATE INDEX files_by_origin ON origins(origin);
CREATE TABLE expired(run TEXT PRIMARY KEY);
PRAGMA user_version = {VERSION};
"""


class Entry(NamedTuple):
    """A batch to append. Without rows, it drops what came before of its run and origin. None is any."""

    run: str | None
    origin: int | None
    rows: int = 0
    arrived: float = 0.0
    batch: bytes = b""


class File(NamedTuple):
    name: str
    run: str
    rows: int
    bytes: int
    first_step: int
    last_step: int
    arrived: float
    """When its newest row did."""
    is_full: bool
    """It is never merged again, and has rollups beside it."""


class Mismatch(Exception):
    """The folder cannot give what the store has counted."""


class Catalog:
    """Any thread may call it. Each method is one transaction."""

    def __init__(self, path: Path, most_bytes: int | None = None) -> None:
        """Past `most_bytes` in the journal, its oldest batches expire."""
        self._most_bytes = most_bytes
        log_bytes = min(most_bytes or _LOG_BYTES, _LOG_BYTES)
        self._lock = threading.Lock()
        self._db = connect(path)
        try:
            [(version,)] = self._db.execute("PRAGMA user_version")
            if version not in (0, VERSION):
                raise Mismatch(f"they have format {version}, and this release reads {VERSION}")
            if not version:
                self._db.execute("PRAGMA auto_vacuum = FULL")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                f"PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {log_bytes};"
                f"PRAGMA wal_autocheckpoint = {log_bytes // 8192 + 1};"
            )
            if not version:
                self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            yield self._db

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def roll_back_to(self, mark: int) -> None:
        with self._transaction() as db:
            [(committed, applied)] = db.execute("SELECT * FROM marks")
            if not applied <= mark <= committed:
                raise Mismatch("they do not match the summaries")
            db.execute("DELETE FROM journal WHERE mark > ?", [mark])
            db.execute("UPDATE marks SET committed = ?1 WHERE committed != ?1", [mark])

    def copy_to(self, path: Path) -> None:
        with self._lock, closing(connect(path)) as copy:
            self._db.backup(copy)

    def log(self, mark: int, entries: Iterable[Entry]) -> None:
        with self._transaction() as db:
            room = math.inf
            if self._most_bytes is not None:
                [(room,)] = db.execute("SELECT ? - total(length(batch)) FROM journal", [self._most_bytes])
            for entry in entries:
                db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?)", (mark, *entry))
                room -= len(entry.batch)
                while room < 0:
                    oldest = "SELECT id, run, length(batch) FROM journal WHERE rows > 0 ORDER BY id LIMIT 1"
                    [(number, run, size)] = db.execute(oldest)
                    db.execute("DELETE FROM journal WHERE id = ?", [number])
                    db.execute("INSERT OR IGNORE INTO expired VALUES (?)", [run])
                    room += size

    def commit(self, mark: int) -> None:
        with self._transaction() as db:
            db.execute("UPDATE marks SET committed = ?", [mark])

    def spoil(self) -> None:
        """Makes the next `roll_back_to` fail."""
        with self._transaction() as db:
            db.execute("UPDATE marks SET applied = ?", [2**62])

    def origins(self) -> set[int]:
        return {origin for (origin,) in self._select("SELECT origin FROM origins UNION SELECT origin FROM journal")}

    def drops(self, mark: int) -> list[tuple[int, str | None, int | None]]:
        """Each one's id, run and origin."""
        return self._select("SELECT id, run, origin FROM journal WHERE rows = 0 AND mark <= ?", mark)

    def waiting(self, mark: int) -> list[tuple[str, int, float]]:
        """Each run's rows in the journal, and when the oldest arrived."""
        query = "SELECT run, sum(rows), min(arrived) FROM journal WHERE rows > 0 AND mark <= ? GROUP BY run"
        return self._select(query, mark)

    def batches(self, run: str, mark: int, rows: int, size: int) -> dict[int, Entry]:
        """The oldest that together reach this many rows or bytes, by id."""
        query = "SELECT id, run, origin, rows, arrived, batch FROM journal WHERE run = ? AND mark <= ? AND rows > 0"
        found = {}
        with self._lock, closing(self._db.execute(f"{query} ORDER BY mark, id", [run, mark])) as entries:
            for number, *fields in entries:
                found[number] = entry = Entry(*fields)
                rows, size = rows - entry.rows, size - len(entry.batch)
                if rows <= 0 or size <= 0:
                    break
        return found

    def journal_bytes(self) -> int:
        return int(self._select("SELECT total(length(batch)) FROM journal")[0][0])

    def files(self, run: str | None = None, origin: int | None = None) -> list[File]:
        """The oldest first."""
        where, values = _of(run, origin)
        tables = "files" if origin is None else "origins JOIN files ON file = name"
        query = f"SELECT files.* FROM {tables} WHERE {where} ORDER BY arrived, files.rowid"
        return [File(*row) for row in self._select(query, *values)]

    def origins_of(self, file: File) -> set[int]:
        return {origin for (origin,) in self._select("SELECT origin FROM origins WHERE file = ?", file.name)}

    def has_expired(self, run: str) -> bool:
        return bool(self._select("SELECT 1 FROM expired WHERE run = ?", run))

    def replace(
        self,
        mark: int,
        *,
        files: Sequence[File] = (),
        entries: Iterable[int] = (),
        by: tuple[File, set[int]] | None = None,
        expired: str | None = None,
    ) -> None:
        """Puts a file, with its origins, in the place of other files and of entries of the journal up to `mark`."""
        with self._transaction() as db:
            db.execute("UPDATE marks SET applied = max(applied, ?)", [mark])
            db.executemany("DELETE FROM files WHERE name = ?", [(file.name,) for file in files])
            db.executemany("DELETE FROM journal WHERE id = ?", [(number,) for number in entries])
            if by is not None:
                file, origins = by
                db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", file)
                db.executemany("INSERT INTO origins VALUES (?, ?)", [(file.name, origin) for origin in origins])
            if expired is not None:
                db.execute("INSERT OR IGNORE INTO expired VALUES (?)", [expired])

    def finish_drops(self, mark: int, drops: Iterable[tuple[int, str | None, int | None]]) -> None:
        """Takes them out of the journal, with the batches that they drop."""
        with self._transaction() as db:
            db.execute("UPDATE marks SET applied = max(applied, ?)", [mark])
            for number, run, origin in drops:
                where, values = _of(run, origin)
                db.execute(f"DELETE FROM journal WHERE id = ? OR (id < ? AND {where})", [number, number, *values])
                if origin is None:
                    db.execute("DELETE FROM expired WHERE run = ?", [run])


def _of(run: str | None, origin: int | None) -> tuple[str, list[str | int]]:
    given = {name: value for name, value in (("run", run), ("origin", origin)) if value is not None}
    return " AND ".join(f"{name} = ?" for name in given) or "true", list(given.values())
