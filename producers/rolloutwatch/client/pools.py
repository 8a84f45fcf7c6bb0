"""Keeps the samples of a `multiprocessing.Pool`, which ends its workers with SIGTERM as soon as its block is left.

A worker flushes before it hands back a result. The flush on SIGTERM is not enough: a worker may have a handler of its
own or be holding the GIL by then, and a short-lived one needs longer to reach Kafka than SIGTERM can be put off.
"""

import sys
import time
from contextlib import nullcontext
from typing import Any

from rolloutwatch.client.sender import Sender

_MOST_PATIENCE_SECONDS = 4.5
_LEAST_PATIENCE_SECONDS = 0.1
_SHARE_OF_TIME = 0.05


def flush_before_results(sender: Sender) -> None:
    """Does nothing outside a pool's worker. `multiprocess` is the copy that `datasets` and `pathos` use."""
    for package in "multiprocessing", "multiprocess":
        if (module := sys.modules.get(f"{package}.process")) is not None:
            process = module.current_process()
            queues = list(getattr(process, "_args", ()))[:2]
            if len(queues) == 2 and "PoolWorker" in process.name and hasattr(queues[1], "_wlock"):
                # The worker has already looked up its queue's `put`, so the lock that `put` takes is the only way in.
                queues[1]._wlock = _FlushingLock(queues[1]._wlock or nullcontext(), sender)


class _FlushingLock:
    def __init__(self, lock: Any, sender: Sender) -> None:
        self._lock = lock
        self._sender = sender
        self._flushed = 0
        self._patience = _MOST_PATIENCE_SECONDS
        """Waiting uses it up and work earns it back, so that a slow broker or disk cannot hold up every task."""
        self._since = time.monotonic()

    def __enter__(self) -> None:
        if self._sender.intake.bytes_put != self._flushed:
            began = time.monotonic()
            patience = min(self._patience + _SHARE_OF_TIME * (began - self._since), _MOST_PATIENCE_SECONDS)
            self._sender.flush(max(patience, _LEAST_PATIENCE_SECONDS))
            self._flushed, self._since = self._sender.intake.bytes_put, time.monotonic()
            self._patience = max(patience - (self._since - began), 0)
        self._lock.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._lock.__exit__(*exception)
