"""The SQLite file. docs/formats.md describes its tables."""

import logging
import os
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from rolloutwatch_store.locking import connect
from rolloutwatch_store.places import DAMAGED

logger = logging.getLogger(__name__)

VERSION = 1
SCHEMA = """
CREATE TABLE segments (
    run TEXT, partition BLOB, number INTEGER, attempt TEXT, split TEXT, step INTEGER,
    samples INTEGER, started INTEGER, touched REAL, closed INTEGER, checksum INTEGER, record BLOB,
    PRIMARY KEY (run, partition, number)
);
CREATE INDEX segments_by_step ON segments (run, attempt, split, step);
CREATE INDEX segments_by_age ON segments (touched) WHERE closed;
CREATE TABLE records (
    partition BLOB, kind TEXT, number INTEGER, run TEXT, record BLOB,
    PRIMARY KEY (partition, kind, number, run)
);
CREATE TABLE judgements (run TEXT PRIMARY KEY, record BLOB);
CREATE TABLE charts (run TEXT, name TEXT, record BLOB, PRIMARY KEY (run, name));
CREATE TABLE positions (name BLOB PRIMARY KEY, record BLOB);
"""
"""Partitions and positions are named by paths, which need not be valid text. Every `record` ends in its checksum."""
_ALWAYS_CHECKED = ("records", "judgements", "positions")
_CHECKED_WHOLE_BYTES = 128 * 2**20
"""In a larger file, a step is checked when it is read, so that a start does not take longer with history."""
_ROTTEN = "a record does not match its checksum"
_DAMAGE = ("no such", "Could not decode", "unsupported file format")
_CACHE_KIB = 16 * 1024
_JOURNAL_BYTES = 64 * 2**20
_MOST_WAITING_BYTES = 128 * 2**20
_RETRY_FACTOR = 20
"""After a commit has failed, wait this many times as long as it took."""
_IN_MEMORY_BYTES = 256 * 2**20
_KEY_COLUMNS = {"segments": 3, "records": 4, "judgements": 1, "charts": 2, "positions": 1}


class Database:
    """Only the constructor and `copy_to` raise.

    While the disk takes no writes, they wait in an open transaction in memory, where reads see them. After damage, or
    when too much waits, it has `stopped`: it writes no more, and keeps its last whole transaction.
    """

    def __init__(self, path: Path | None) -> None:
        """Without a path it is in memory. Raises OSError or `sqlite3.Error`."""
        self.problem: str | None = None
        self.error: sqlite3.Error | None = None
        """Why it has stopped."""
        self.stopped = False
        self.path = path
        self._lock = threading.Lock()
        self._waiting: dict[object, tuple[str, tuple[object, ...]]] = {}
        """The statements since the last commit. Of those that replace one row, only the latest is kept."""
        self._waiting_bytes = 0
        self._retry_at = 0.0
        self._connection = connection = connect(path) if path else sqlite3.connect(":memory:", check_same_thread=False)
        try:
            is_new = _is_new(connection)
            for setting in "journal_mode=WAL", "synchronous=NORMAL", "temp_store=MEMORY", f"cache_size=-{_CACHE_KIB}":
                connection.execute(f"PRAGMA {setting}")
            connection.execute(f"PRAGMA journal_size_limit={_JOURNAL_BYTES}")
            if is_new:
                connection.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version={VERSION}; COMMIT;")
            self._check(is_small=path is None or path.stat().st_size <= _CHECKED_WHOLE_BYTES)
        except sqlite3.Error:
            connection.close()
            raise

    @property
    def is_too_large(self) -> bool:
        """Only one that is in memory has a limit."""
        facts = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        query = f"SELECT (page_count - freelist_count) * page_size FROM {facts}"
        return self.path is None and any(size > _IN_MEMORY_BYTES for (size,) in self.read(query))

    def _check(self, is_small: bool) -> None:
        if is_small and self._connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its tables and indexes disagree")
        for table in (*_ALWAYS_CHECKED, "segments", "charts") if is_small else _ALWAYS_CHECKED:
            if not all(_is_sound(record) for (record,) in self._connection.execute(f"SELECT record FROM {table}")):
                raise sqlite3.DatabaseError(_ROTTEN)

    def positions(self) -> dict[str, bytes]:
        return {os.fsdecode(name): record for name, record in self.records("SELECT name, record FROM positions")}

    def partitions(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self.read("SELECT DISTINCT partition FROM records")]

    def records(self, query: str, *values: object) -> list[Any]:
        """Rows that end in a record, unsealed. None at all if one is damaged."""
        rows = self.read(query, *values)
        if all(_is_sound(row[-1]) for row in rows):
            return [(*row[:-1], row[-1][:-4]) for row in rows]
        with self._lock:
            self._stop(sqlite3.DatabaseError(_ROTTEN))
        return []

    def read(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connection.execute(query, values).fetchall()
            except sqlite3.Error as error:
                self._stop(error)
                return []

    def put(self, table: str, *row: Any) -> None:
        """Takes a whole row, which ends in a record that is not sealed yet."""
        statement = f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})"
        self._write((table, *row[: _KEY_COLUMNS[table]]), statement, (*row[:-1], _sealed(row[-1])))

    def write(self, statement: str, *values: object) -> None:
        self._write((statement, *values), statement, values)

    def commit(self) -> bool:
        """Whether all that was written is now on disk."""
        with self._lock:
            if self.stopped or (began := time.monotonic()) < self._retry_at:
                return False
            try:
                self._connection.commit()
                if self.problem is not None:
                    self._connection.execute("PRAGMA cache_spill=ON")
                    logger.info("the store can be written again, and has lost nothing")
            except sqlite3.Error as error:
                self._hold_in_memory(error)
                self._retry_at = began + _RETRY_FACTOR * (time.monotonic() - began)
                return False
            self._waiting, self._waiting_bytes, self.problem = {}, 0, None
            return True

    def copy_to(self, path: Path) -> None:
        """All must have been committed. Raises OSError or `sqlite3.Error`."""
        with self._lock, closing(connect(path)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        with self._lock:
            self.stopped = True
            self._connection.close()

    def _write(self, key: object, statement: str, values: tuple[object, ...]) -> None:
        with self._lock:
            if self.stopped:
                return
            if replaced := self._waiting.pop(key, None):
                self._waiting_bytes -= _size_of(replaced[1])
            self._waiting[key] = statement, values
            self._waiting_bytes += _size_of(values)
            try:
                self._connection.execute(statement, values)
            except sqlite3.Error as error:
                self._hold_in_memory(error)

    def limit_waiting(self) -> None:
        """Call it whenever a commit fails or is put off."""
        with self._lock:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                self._stop(sqlite3.OperationalError("too much has waited for the disk"))

    def _hold_in_memory(self, error: sqlite3.Error) -> None:
        """SQLite may have rolled back, so the transaction is made again, and this time none of it goes to the file."""
        if is_damage(error):
            return self._stop(error)
        try:
            self._connection.rollback()
            self._connection.execute("PRAGMA cache_spill=OFF")
            for statement, values in self._waiting.values():
                self._connection.execute(statement, values)
        except sqlite3.Error as again:
            return self._stop(again)
        if self.problem is None:
            self.problem = f"{self._name} cannot be written ({error}). What is new waits in memory until it can"
            logger.error("%s", self.problem)
        return None

    def _stop(self, error: sqlite3.Error) -> None:
        with suppress(sqlite3.Error):
            self._connection.rollback()
        if self.stopped:
            return
        self.stopped, self.error, self._waiting, self._waiting_bytes = True, error, {}, 0
        self.problem = (
            f"{self._name} {'is damaged' if is_damage(error) else 'cannot be written'} ({error}). "
            "Counting and alerts go on, but older steps may be missing until a restart"
        )
        logger.error("%s", self.problem)
        if is_damage(error) and self.path:
            with suppress(OSError):
                self.path.with_name(DAMAGED).touch(mode=0o600)  # So the next start builds another.

    @property
    def _name(self) -> str:
        return f"the store in {self.path.parent if self.path else 'memory'}"


def saved_positions(path: Path) -> dict[str, bytes]:
    """A quick look at whose store it is. Raises OSError or `sqlite3.Error`."""
    if path.with_name(DAMAGED).exists():
        raise sqlite3.DatabaseError("an earlier process found that")
    with closing(connect(path)) as connection:
        rows = [] if _is_new(connection) else connection.execute("SELECT name, record FROM positions").fetchall()
    if not all(isinstance(name, bytes) and _is_sound(record) for name, record in rows):
        raise sqlite3.DatabaseError(_ROTTEN)
    return {os.fsdecode(name): record[:-4] for name, record in rows}


def _is_new(connection: sqlite3.Connection) -> bool:
    [version] = connection.execute("PRAGMA user_version").fetchone()
    if version not in (0, VERSION):
        raise sqlite3.DatabaseError(f"it has format {version}, and this release keeps format {VERSION}")
    return not version


def _size_of(values: tuple[object, ...]) -> int:
    return 200 + sum(len(value) for value in values if isinstance(value, bytes))


def _sealed(record: bytes) -> bytes:
    """SQLite checks its own structure, but not what it holds."""
    return record + crc32(record).to_bytes(4, "big")


def _is_sound(record: object) -> bool:
    return isinstance(record, bytes) and _sealed(record[:-4]) == record


def is_damage(error: Exception) -> bool:
    """A full or failing disk is an `OperationalError`, and leaves the file as it was."""
    return not isinstance(error, OSError | sqlite3.OperationalError) or str(error).startswith(_DAMAGE)
