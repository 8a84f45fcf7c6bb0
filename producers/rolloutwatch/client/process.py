"""This process's sender: made on first use, made again after a fork, and flushed at exit and on SIGTERM."""

import atexit
import math
import os
import sys
import threading
import time

from rolloutwatch.client.intake import OBJECT_BYTES
from rolloutwatch.client.launch import Launch
from rolloutwatch.client.pools import flush_before_results
from rolloutwatch.client.sender import Relaunch, Sender
from rolloutwatch.client.sigterm import SigtermDelay
from rolloutwatch.notices import warn
from rolloutwatch.settings import Settings
from rolloutwatch_core.schema.interrupts import ignoring

EXIT_SECONDS = 4.5
_PACKING_AT_EXIT_SECONDS = 20.0
_SIGTERM_SECONDS = 1.5
_PACKING_AT_SIGTERM_SECONDS = 2.0
_TURN_AT_EXIT_SECONDS = 0.001


class _Process:
    def __init__(self) -> None:
        self.active: Sender | None = None
        """The sender, when samples can simply be queued. This is all that the fast path reads."""
        self.launch = Launch()
        self.unqueued = 0
        """Calls whose samples an error of ours kept from the queue."""
        self._losses_told = 0
        self._sender: Sender | None = None
        self._settings: Settings | None = None
        self._exit_deadline: float | None = None
        self._sigterm: SigtermDelay | None = None
        self._lock = threading.RLock()

    @property
    def settings(self) -> Settings:
        if self._settings is None:
            self._settings = Settings.from_environment()
        return self._settings

    def reload_settings(self) -> None:
        with self._lock:
            self._settings, self.active = Settings.from_environment(), None
            if self._sender is not None:
                self._sender.intake.apply(self._settings)
                self._sender.intake.put(Relaunch(self._settings, self.launch), always=True)

    def sender(self) -> Sender | None:
        """None when monitoring is disabled."""
        if self.active is not None or self.settings.disabled:
            return self.active
        with self._lock:
            if self._sender is None:
                self._sender = Sender(self.settings, self.launch, self._keep_sigterm_delayed)
                # A container's first process ignores SIGTERM unless it has a handler, so it must not get one.
                if self._exit_deadline is None and os.getpid() != 1:
                    with ignoring(OSError, AttributeError):
                        self._sigterm = SigtermDelay(self._terminate)
                flush_before_results(self._sender)
                _flush_when_child_process_ends()
            if self._exit_deadline is None and self._sender.is_running:
                self.active = self._sender
            return self._sender

    def flush(self, timeout: float) -> bool:
        return self._sender is None or bool(self._sender.flush(timeout))

    def take_losses(self) -> int:
        """Since the last call."""
        told, self._losses_told = self._losses_told, self.unqueued + (self._sender.lost if self._sender else 0)
        return self._losses_told - told

    def flush_if_unattended(self) -> None:
        """For a sample that no later flush will cover: it came from an exit hook, or no thread could start."""
        if self._exit_deadline is not None:
            self.exit()
        elif self.active is None:
            self.flush(0)

    def exit(self) -> None:
        """However often this is called, the calls share one deadline."""
        self._wait_if_terminated()
        if (sender := self._close(EXIT_SECONDS, _PACKING_AT_EXIT_SECONDS)) is not None:
            self._flush_for_good(sender)
        if self._sigterm is not None:
            self._sigterm.uninstall()
        self._wait_if_terminated()

    def _terminate(self) -> None:
        if (sender := self._close(_SIGTERM_SECONDS, _PACKING_AT_SIGTERM_SECONDS)) is not None:
            # A thread that was in the middle of `emit` still adds its sample. Its next call waits for the end.
            put = None
            while put != (put := sender.intake.bytes_put) and self._flush_for_good(sender):
                put += OBJECT_BYTES  # The flush's own request.

    def _wait_if_terminated(self) -> None:
        """The process would be dead by now, so its code must neither go on nor give it another exit status."""
        while self._sigterm is not None and self._sigterm.has_fired:
            time.sleep(1)

    def _keep_sigterm_delayed(self) -> None:
        if self._sigterm is not None:
            self._sigterm.install()

    def _close(self, seconds: float, seconds_to_pack: float) -> Sender | None:
        self.active, now = None, time.monotonic()
        self._exit_deadline = min(self._exit_deadline or math.inf, now + seconds)
        if self._sender is not None:
            self._sender.pack_until = min(self._sender.pack_until, now + seconds_to_pack)
        return self._sender

    def _flush_for_good(self, sender: Sender) -> bool:
        # After each system call the sender waits out every busy thread's turn, so the turns are made short meanwhile.
        turn = sys.getswitchinterval()
        sys.setswitchinterval(min(turn, _TURN_AT_EXIT_SECONDS))
        try:
            flushed = sender.flush(max((self._exit_deadline or 0) - time.monotonic(), 0.05), final=True)
        finally:
            sys.setswitchinterval(turn)
        if flushed is None:
            warn("unsent at exit", "the exit could wait no longer, so the last samples may be lost without a count")
        return flushed is not None

    def forget_parent(self) -> None:
        """What was queued before a fork is the parent's to send."""
        if self._sigterm is not None:
            self._sigterm.leave_to_parent()
        self.active = self._sender = self._settings = self._exit_deadline = self._sigterm = None
        self.launch, self.unqueued, self._losses_told = Launch(self.launch.began), 0, 0
        self._lock = threading.RLock()


def _flush_when_child_process_ends() -> None:
    # multiprocessing ends its forked children with os._exit, which skips atexit but comes after its own finalizers.
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.Finalize(None, current.exit, exitpriority=-100)


current = _Process()
atexit.register(current.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=current.forget_parent)
