"""The checks: pure functions of a run's summaries and a clock."""

from rolloutwatch_core.config import Config
from rolloutwatch_core.findings import Diagnosis
from rolloutwatch_core.views import RunView


class Diagnoser:
    """Judges one run, again and again as it grows. What it remembers only saves time."""

    def __init__(self, run: str, config: Config) -> None:
        self._run = run
        self._config = config

    def diagnose(self, view: RunView, now: float | None) -> Diagnosis:
        """`now` is the wall clock of a live monitor. None is for `report`: every step is over."""
        return Diagnosis()
