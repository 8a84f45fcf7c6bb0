"""Limits background work to a steady rate, and lets it save up for a burst."""

import time


class Budget:
    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._left, self._at = burst, time.monotonic()

    def spend(self, amount: float) -> None:
        """It may go into debt."""
        now = time.monotonic()
        self._left, self._at = min(self._left + (now - self._at) * self._per_second, self._burst) - amount, now

    def wait(self) -> float:
        """The seconds until it is out of debt."""
        return max(-self._left / self._per_second - (time.monotonic() - self._at), 0)
