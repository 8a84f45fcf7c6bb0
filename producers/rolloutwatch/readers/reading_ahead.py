"""Finished files, read on every core. The batches come back in the order of the files, so the result is the same."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from rolloutwatch.files.base import Unreadable
from rolloutwatch.readers.file_reader import FileReader, describe_failure
from rolloutwatch.readers.run_names import RunNames
from rolloutwatch.readers.selection import Selection
from rolloutwatch_core.formats.batch import Batch
from rolloutwatch_core.query.feed_status import Rejection
from rolloutwatch_core.schema.inputs import Input

BYTES_FOR_A_WORKER = 16 * 2**20
"""Less than this is read before a process has started."""
_MOST_WORKERS = 32
_MESSAGES_AHEAD = 64
_REJECTIONS_AT_ONCE = 1000
_READ_HERE = (".pt", ".rwlog")
"""A log needs no parsing, and torch is too large to load in every process."""


class Message(msgspec.Struct, array_like=True):
    """A file takes one or more. The last has its `facts`, or is `left` for the command's own process to read."""

    batch: Batch | None = None
    bytes_read: int = 0
    rejections: list[tuple[int | None, str]] = []
    facts: Input | None = None
    failure: str | None = None
    left: bool = False


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Message).decode


class Workers:
    def __init__(self, paths: Sequence[Path], selection: Selection, names: RunNames) -> None:
        sizes = {path: path.stat().st_size for path in paths if path.suffix not in _READ_HERE and path.is_file()}
        count = min(selection.workers, len(sizes), sum(sizes.values()) // BYTES_FOR_A_WORKER, _MOST_WORKERS)
        self._workers: list[_Worker] = []
        self._of_path: dict[Path, _Worker] = {}
        shares: list[list[Path]] = [[] for _ in range(count if count > 1 else 0)]
        loads = [0] * len(shares)
        for path, size in sizes.items() if shares else ():
            lightest = loads.index(min(loads))
            shares[lightest].append(path)
            loads[lightest] += size + 10_000
        for share in shares:
            try:
                self._workers.append(_Worker(share, selection, names))
            except OSError:  # No more processes are allowed, or no semaphores.
                break
            self._of_path |= dict.fromkeys(share, self._workers[-1])

    def take(self, path: Path, reject: Callable[[Rejection], None]) -> "ReadAhead | None":
        """None for a file that the caller must read itself."""
        worker = self._of_path.pop(path, None)
        first = worker and worker.first_of(path)
        return ReadAhead(path, first, worker, reject) if worker and first and not first.left else None

    def close(self) -> None:
        for worker in self._workers:
            worker.process.kill()
            worker.process.join()


class ReadAhead(FileReader):
    """Stands in for the `FileReader` in a worker."""

    def __init__(self, path: Path, first: Message, worker: "_Worker", reject: Callable[[Rejection], None]) -> None:
        self.path, self.facts, self.is_log, self._bytes_read = path, Input(path=str(path)), False, 0
        self._first, self._worker, self._reject = first, worker, reject

    @property
    def bytes_read(self) -> int:
        return self._bytes_read

    @property
    def resumes(self) -> bool:
        return False

    def is_intact(self) -> bool:
        return False

    def bookmark(self) -> bytes | None:
        return None

    def batches(self, *, final: bool, progress: Callable[[int], None] = lambda _: None) -> Iterator[Batch]:
        message: Message | None = self._first
        while message is not None:
            for line, reason in message.rejections:
                self._reject(Rejection(str(self.path), line, reason))
            self._bytes_read = message.bytes_read
            progress(message.bytes_read)
            if message.batch is not None:
                yield message.batch
            if message.facts is not None:
                for name in set(Input.__struct_fields__) - {"path"}:
                    setattr(self.facts, name, getattr(message.facts, name))
                if message.failure is not None:
                    raise Unreadable(message.failure)
                return
            message = self._worker.receive()
        raise Unreadable("the process that was reading it was killed, perhaps for want of memory")


class _Worker:
    def __init__(self, paths: list[Path], selection: Selection, names: RunNames) -> None:
        # A fork starts at once. It touches nothing of the threads that it leaves behind.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._paths, self._queue = deque(paths), context.Queue(_MESSAGES_AHEAD)
        self.process = context.Process(target=_work, args=(paths, selection, names, self._queue), daemon=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            self.process.start()
        self._queue._writer.close()  # So that a worker's death in the middle of a message ends the wait for it.

    def first_of(self, path: Path) -> Message | None:
        """Passes over what is left of earlier files."""
        while self._paths[0] != path:
            if self.receive() is None:
                return None
        return self.receive()

    def receive(self) -> Message | None:
        """None if the worker has died."""
        try:
            message = _decode(self._queue.get())
        except (EOFError, OSError):
            return None
        if message.left or message.facts is not None:
            self._paths.popleft()
        return message


def _work(paths: list[Path], selection: Selection, names: RunNames, messages: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    for path in paths:
        _read(path, selection, names, lambda message: messages.put(_encode(message)))


def _end_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read(path: Path, selection: Selection, names: RunNames, send: Callable[[Message], None]) -> None:
    rejections: list[tuple[int | None, str]] = []

    def flush(**contents: Any) -> None:
        send(Message(bytes_read=reader.bytes_read, rejections=rejections, **contents))
        rejections.clear()

    def reject(rejection: Rejection) -> None:
        rejections.append((rejection.line, rejection.reason.encode(errors="backslashreplace").decode()))
        if len(rejections) >= _REJECTIONS_AT_ONCE:
            flush()

    known, count, failure = names.names, len(names.names), None
    try:
        reader = FileReader(path, reject, selection, names)
    except (Unreadable, OSError):
        return send(Message(left=True))
    # Only one process may name runs, or two could get one name.
    if len(known) > count or reader.is_log:
        while len(known) > count:
            known.popitem()
        return send(Message(left=True))
    try:
        for batch in reader.batches(final=True):
            flush(batch=batch)
    except (Unreadable, OSError) as error:
        failure = describe_failure(error)
    return flush(facts=msgspec.structs.replace(reader.facts, path=""), failure=failure)
