"""`check`: the run's findings, in the training loop."""

import os
import threading
import time
from collections.abc import Iterable
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from rolloutwatch.client.launch import Launch
from rolloutwatch.client.process import current
from rolloutwatch.feedback.incidents import findings_of
from rolloutwatch.feedback.own_steps import OwnSteps
from rolloutwatch.feedback.run_reader import NO_STEPS, RunReader
from rolloutwatch.feedback.sources import sources, why
from rolloutwatch.notices import never_raising, warn, warn_once
from rolloutwatch.settings import Settings

if TYPE_CHECKING:
    from rolloutwatch_core.checks.findings import Finding

_Answer = tuple[list["Finding"], list["Finding"]]
"""All of the findings, and those that should stop this launch."""
_StopOn = frozenset[str] | None
"""The checks that may stop it. None is the lead of any incident."""

_UNKNOWN_TOO_LONG = 300
_first_unknown: dict[str, float] = {}
_asking: dict[int, threading.Lock] = {}
"""By process, since a fork copies a held lock and not its holder."""


class CriticalFinding(Exception):
    """`check` found the run broken. `findings` holds the critical ones."""

    def __init__(self, findings: list["Finding"]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        text = " ".join(f"{finding.check}: {finding.message}" for finding in self.findings)
        return "".join(character if character.isprintable() else " " for character in text)


def check(
    *,
    raise_on_critical: bool = False,
    timeout: float = 2.0,
    run: str | None = None,
    stop_on: Iterable[str] | None = None,
) -> list["Finding"]:
    """The run's findings, past and present, within `timeout` seconds. If the monitor cannot say, a warning and none.

    It raises `CriticalFinding` for one that is active, is critical and rests on this launch's own samples, if that is
    of a check in `stop_on` or, with just `raise_on_critical`, if it leads its incident. It raises nothing else.
    """
    findings: list[Finding] = []
    stoppers: list[Finding] = []
    with never_raising("check"):
        checks: _StopOn = None if raise_on_critical else frozenset()
        if stop_on is not None:
            checks = frozenset([stop_on] if isinstance(stop_on, str) else stop_on)
        if not (settings := current.settings).disabled:
            findings, stoppers = _within(max(float(timeout), 0), settings, run or settings.run, checks)
    if stoppers:
        raise CriticalFinding(stoppers)
    return findings


def _within(timeout: float, settings: Settings, run: str, stop_on: _StopOn) -> _Answer:
    """Asks on another thread, because a name lookup or a shared file system can block past any timeout of its own."""
    deadline = time.monotonic() + min(timeout, threading.TIMEOUT_MAX)
    asking = _asking.setdefault(os.getpid(), threading.Lock())
    own = _own_steps(run, settings, current.launch)
    answers: SimpleQueue[_Answer] = SimpleQueue()

    def time_left() -> float:
        return max(deadline - time.monotonic(), 0)

    def ask() -> None:
        if not asking.acquire(timeout=time_left()):  # So a monitor that hangs holds one thread, not one a call.
            return
        try:
            if not settings.destination.is_remote:
                current.flush(time_left())
            answers.put(_answer(sources.get(settings), run, own, stop_on))
        except Exception as error:
            warn("check", f"the run was not checked, and training goes on: {why(error)}")
            answers.put(([], []))
        finally:
            asking.release()

    threading.Thread(target=ask, name="rolloutwatch-check", daemon=True).start()
    try:
        return answers.get(timeout=time_left())
    except Empty:
        warn("check", f"the run was not checked, and training goes on: no answer within {timeout:g} s")
        return [], []


@lru_cache(maxsize=64)
def _own_steps(run: str, settings: Settings, launch: Launch) -> OwnSteps:
    return OwnSteps(run, settings.attempt, settings.destination, launch)


def _answer(source: RunReader, run: str, own: OwnSteps, stop_on: _StopOn) -> _Answer:
    if stop_on:
        _warn_of_unknown(stop_on)
    if stop_on is None or stop_on:
        own.look(source)
    if (document := source.read(run, NO_STEPS)) is None:
        if time.monotonic() - _first_unknown.setdefault(run, time.monotonic()) > _UNKNOWN_TOO_LONG:
            warn("unknown run", f"the monitor still knows no run called {run!r}, so nothing is checked", every=3600)
        return [], []
    findings = findings_of(document["findings"])
    critical = [finding for finding in findings if _may_stop(finding, stop_on)]
    if not critical or (document := source.read(run, min(finding.last_step for finding in critical))) is None:
        return findings, []
    ours = {(step["step"], step["split"]) for step in document["steps"] if own.sent_all(step)}
    if shared := [step["step"] for step in document["steps"] if own.sent_any(step) and not own.sent_all(step)]:
        warn_once(
            "mixed launches",
            f"step {shared[0]} also holds samples from before this launch, so `check` will not stop for it. "
            "Give each launch its own ROLLOUTWATCH_ATTEMPT, and a redone step replaces the earlier one",
        )
    return findings, [finding for finding in critical if (finding.last_step, finding.split) in ours]


def _may_stop(finding: "Finding", stop_on: _StopOn) -> bool:
    if not finding.active or finding.abandoned:
        return False
    if stop_on is None:
        return finding.is_open and finding.reaches("critical")
    if finding.check in stop_on and finding.severity == "warning":
        warn_once(
            f"stop_on {finding.check}",
            f"{finding.check} is only a warning, so it does not stop the run. "
            f'To stop for it, set severity = "critical" under [checks.{finding.check}] in the configuration',
        )
    return finding.check in stop_on and finding.reaches("critical")


def _warn_of_unknown(checks: frozenset[str]) -> None:
    with sources.lock:
        from rolloutwatch_core.checks import CATALOGUE
    for name in checks - CATALOGUE.keys():
        warn_once(f"stop_on {name}", f"`stop_on` names {name!r}, which is no check. There are: {', '.join(CATALOGUE)}")
