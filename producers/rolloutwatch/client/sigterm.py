"""Puts off SIGTERM's default action until the last samples are written.

A Python handler would not do. It shows in `signal.getsignal`, only the main thread can install it, and it never runs
while that thread is in C code. `signal.set_wakeup_fd` belongs to asyncio, and `faulthandler` ignores a signal that
lands on a thread that is not Python's. So the handler is native, and only wakes two threads. One is Python's, and
flushes and then ends the process. The other is native, and ends it even if the GIL is never released.
"""

import ctypes
import os
import signal
from collections.abc import Callable
from signal import SIG_DFL, SIGTERM

from rolloutwatch.client.native import Library
from rolloutwatch.transport.threads import start_thread

_SECONDS_TO_WAKE = 1
_SECONDS_TO_FLUSH = 3
"""These are added once the Python thread has woken."""
_SA_ONSTACK, _SA_RESTART = 0x08000000, 0x10000000
_SLOT_BYTES = 256
"""Enough for any of the C library's structures here."""


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_size_t),
        ("mask", ctypes.c_char * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_size_t),
    )


class SigtermDelay:
    """It belongs to one process. The constructor raises OSError where it cannot work, and changes nothing then."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._c = c = Library()
        self._flush, self._is_wanted = flush, True
        page = c.page()
        self._fired, self._wake, countdown, self._extra, every_signal, thread = range(
            page, page + 6 * _SLOT_BYTES, _SLOT_BYTES
        )
        semaphores = self._fired, self._wake, countdown
        for semaphore in semaphores:
            c.call("sem_init", semaphore, 0, 0)
        c.call("sigfillset", every_signal)
        self._handler = c.function(*[("sem_post", semaphore) for semaphore in semaphores])
        self._die = ("signal", SIGTERM, SIG_DFL), ("kill", os.getpid(), SIGTERM)
        backstop = c.function(
            ("pthread_sigmask", signal.SIG_BLOCK, every_signal, 0),  # Or any signal could end the wait.
            ("sem_wait", countdown),
            ("sleep", _SECONDS_TO_WAKE),
            ("nanosleep", self._extra, 0),
            *self._die,
        )
        if c.call("pthread_create", thread, 0, backstop, 0) or not start_thread("sigterm", self._wait):
            raise OSError("no thread can start")
        self.install()

    @property
    def has_fired(self) -> bool:
        count = ctypes.c_int()
        self._c.call("sem_getvalue", self._fired, ctypes.addressof(count))
        return count.value > 0

    def install(self) -> None:
        """Only in place of the default action, which a trainer may have restored since the last call."""
        if self._is_wanted:
            self._replace(SIG_DFL, _Action(self._handler, b"", _SA_ONSTACK | _SA_RESTART))

    def uninstall(self) -> None:
        self._is_wanted = False
        self._replace(self._handler, _Action(SIG_DFL))

    def leave_to_parent(self) -> None:
        """A forked child has the handler and not the threads. It may have been signalled already."""
        self.uninstall()
        if self.has_fired:
            os.kill(os.getpid(), SIGTERM)

    def _replace(self, expected: int, action: _Action) -> None:
        found = _Action()
        self._c.call("sigaction", SIGTERM, 0, ctypes.addressof(found))
        if found.handler == expected:
            self._c.call("sigaction", SIGTERM, ctypes.addressof(action), ctypes.addressof(found))
            if found.handler != expected:  # Another thread has just installed its own.
                self._c.call("sigaction", SIGTERM, ctypes.addressof(found), 0)

    def _wait(self) -> None:
        while not self.has_fired:
            self._c.wait("sem_wait", self._wake)
        ctypes.c_long.from_address(self._extra).value = _SECONDS_TO_FLUSH
        try:
            self._flush()
        finally:
            for call in self._die:
                self._c.call(*call)
