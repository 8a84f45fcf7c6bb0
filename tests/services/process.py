"""Child processes that log to a file and do not outlive the test run."""

import contextlib
import ctypes
import functools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Below every system's ephemeral range, so that no outgoing connection takes the port of a service that is down.
PORTS = range(20000, 32000)
PR_SET_PDEATHSIG = 1

_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_port_claims: list[socket.socket] = []


def free_port() -> int:
    """A loopback TCP port that no other caller, in any process, gets while this process lives."""
    # Tests seed the global generator, and would then all try the same ports.
    for port in random.SystemRandom().sample(PORTS, 200):
        # Holding the UDP port of the same number tells other callers that this one is taken.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _port_claims.append(claim)
            return port
    raise RuntimeError(f"found no free port in {PORTS}")


def wait_until(predicate: Callable[[], T | None], timeout: float, what: str) -> T:
    """Polls `predicate` and returns its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.05)
    return value


def tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])


@functools.cache
def _launcher(pid: int) -> ThreadPoolExecutor:
    # Linux sends the death signal when the parent *thread* ends, so children start from one that lasts.
    # A forked process inherits no threads, hence one launcher for each pid.
    return ThreadPoolExecutor(1, "launcher")


def _die_with_parent() -> None:
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Process:
    """Starts `args` at once, appending its output to `log`. `env` adds to this process's environment."""

    def __init__(
        self, args: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ):
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self._log_start = output.tell()
            launch = _launcher(os.getpid()).submit(
                subprocess.Popen,
                [str(arg) for arg in args],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {})},
                cwd=cwd,
                start_new_session=True,
                preexec_fn=_die_with_parent if _prctl else None,
            )
            self._child = launch.result()
        self.pid = self._child.pid

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    @property
    def returncode(self) -> int | None:
        return self._child.poll()

    @property
    def alive(self) -> bool:
        return self.returncode is None

    def signal(self, sig: int) -> None:
        self._child.send_signal(sig)

    def kill(self) -> None:
        """Sends SIGKILL to the process and its descendants, and waits for it."""
        # Once the child has been reaped, its id may belong to a stranger.
        if self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()

    def wait(self, timeout: float) -> int:
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(self._with_log(f"waited {timeout:g} s for process {self.pid} to exit")) from None

    def output(self) -> str:
        """What this process wrote, without what earlier ones left in the same log."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def wait_until_ready(self, ready: Callable[[], object], timeout: float, name: str) -> None:
        """Waits for `ready`. If the process exits or is late, ends it and fails with the tail of its log."""
        try:
            wait_until(lambda: not self.alive or ready(), timeout, f"{name} to start")
        except TimeoutError as error:
            self.kill()
            raise TimeoutError(self._with_log(str(error))) from None
        except BaseException:
            self.kill()
            raise
        if not self.alive:
            raise RuntimeError(self._with_log(f"{name} exited with status {self.returncode} while starting"))

    def _with_log(self, message: str) -> str:
        return f"{message}. The end of {self.log}:\n{tail(self.output())}"
