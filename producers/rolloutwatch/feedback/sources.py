"""Where a trainer reads its run: from the exporter if it sends its samples away, and otherwise from the local log."""

import os
import threading

from rolloutwatch.feedback.run_reader import RunReader, Unanswered
from rolloutwatch.notices import describe
from rolloutwatch.settings import Settings


class _Sources:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.lock = threading.Lock()
        """Held around imports on other threads, and by a fork."""
        self._held: tuple[object, RunReader] | None = None

    def get(self, settings: Settings) -> RunReader:
        """The same one while the settings stay, so that the local log is folded once."""
        destination = settings.destination
        url, config = destination.monitor_url(), os.environ.get("ROLLOUTWATCH_CONFIG", "").strip()
        key = destination, url, config
        with self.lock:
            if self._held is None or self._held[0] != key:
                if destination.is_remote:
                    from rolloutwatch.feedback.exporter_source import ExporterSource

                    self._held = key, ExporterSource(url)
                else:
                    from rolloutwatch.feedback.log_source import LogSource

                    self._held = key, LogSource(destination, config)
            return self._held[1]


def why(error: Exception) -> str:
    return str(error) if isinstance(error, Unanswered) else describe(error)


sources = _Sources()
if hasattr(os, "register_at_fork"):
    # A child forked in the middle of an import would wait for ever on a module lock whose owner did not come along.
    os.register_at_fork(
        before=lambda: sources.lock.acquire(),
        after_in_parent=lambda: sources.lock.release(),
        after_in_child=sources.forget,
    )
