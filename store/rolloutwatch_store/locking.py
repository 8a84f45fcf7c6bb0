"""Keeps a second process out of a store, also on network file systems, which may have no locks or shared memory."""

import errno
import os
import socket
import sqlite3
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

_LOCK = "lock"
_LEASE = "lease"
_EARLIER_LOCK = "CACHEDIR.TAG"
"""Release 0.1 locked this file, which also tells backups to skip the folder."""
_RENEW_SECONDS = 10
_LEASE_SECONDS = 60
_leased: set[Path] = set()


def lock(own: Path, stack: ExitStack) -> None:
    """Holds it until the stack closes or the process ends. Raises BlockingIOError if another process has it."""
    import fcntl

    for name in [_LOCK, _EARLIER_LOCK] if (own / _EARLIER_LOCK).exists() else [_LOCK]:
        descriptor = os.open(own / name, os.O_CREAT | os.O_RDWR, 0o600)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            _lease(own / _LEASE, stack)
            break
    (own / _EARLIER_LOCK).unlink(missing_ok=True)


def connect(path: Path) -> sqlite3.Connection:
    """To a file in a locked folder. With one connection, SQLite's write-ahead log needs no shared memory."""
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # SQLite gives its journals the same mode.
    has_locks = not any((folder / _LEASE).exists() for folder in path.parents[:3])
    address = path.absolute().as_uri() + ("" if has_locks else "?vfs=unix-none")
    connection = sqlite3.connect(address, timeout=0, check_same_thread=False, uri=True)
    connection.execute("PRAGMA locking_mode=EXCLUSIVE")
    return connection


def _lease(path: Path, stack: ExitStack) -> None:
    """A file that names its holder, who keeps touching it."""
    with suppress(FileNotFoundError):
        if _has_lapsed(path):
            path.unlink()
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    except FileExistsError:
        raise BlockingIOError from None
    stack.callback(path.unlink, missing_ok=True)
    with open(descriptor, "w") as file:  # noqa: PTH123
        file.write(f"{socket.gethostname()} {os.getpid()}")
    _leased.add(path)
    stack.callback(_leased.discard, path)
    released = threading.Event()
    stack.callback(released.set)

    def renew() -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(OSError):
                os.utime(path)

    threading.Thread(target=renew, name="rolloutwatch-lease", daemon=True).start()


def _has_lapsed(path: Path) -> bool:
    host, _, process = path.read_text().rpartition(" ")
    if host == socket.gethostname() and process.isdecimal():
        if int(process) == os.getpid():  # A container's process has the same number after a restart.
            return path not in _leased
        try:
            os.kill(int(process), 0)
        except OSError:
            return True
    return time.time() - path.stat().st_mtime > _LEASE_SECONDS
