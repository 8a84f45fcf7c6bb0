"""A run from the local log, folded in this process. Each read takes in only what is new."""

import encodings.utf_8_sig  # noqa: F401  The first read would import it, where a fork could catch it half-way.
import threading
import time
from pathlib import Path

from rolloutwatch.config_file import ConfigFollower, load_config
from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch.feedback.run_reader import Document, Unanswered
from rolloutwatch.readers.selection import Selection
from rolloutwatch.settings import Destination
from rolloutwatch_core.checks.settings import ConfigError
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.document import run_document
from rolloutwatch_core.query.monitor import Monitor


class LogSource:
    lag = 0.75

    def __init__(self, destination: Destination, config_file: str) -> None:
        self._destination = destination
        self._config_file = config_file
        self._folded: tuple[Monitor, FileFeed, ConfigFollower] | None = None
        self._lock = threading.Lock()

    def read(self, run: str, from_step: int) -> Document | None:
        with self._lock:
            monitor, feed, config = self._folded = self._folded or self._open()
            config.look()
            feed.poll()
        if (view := monitor.view(run)) is None:
            return None
        now = time.time()
        return run_document(monitor.judge(view, now), monitor.config.stop_reasons, from_step, progress=True, now=now)

    def _open(self) -> tuple[Monitor, FileFeed, ConfigFollower]:
        monitor, destination = Monitor(read_config(self._config_file)), self._destination
        feed = FileFeed([destination.directory], monitor, Selection(error_messages=destination.error_messages))
        return monitor, feed, ConfigFollower(Path(self._config_file) if self._config_file else None, monitor)


def read_config(path: str | None) -> Config:
    """A file that cannot be used is not replaced by the defaults: they might stop a run on a check that it mutes."""
    try:
        return load_config(Path(path) if path else None)
    except ConfigError as error:
        raise Unanswered(f"ROLLOUTWATCH_CONFIG: {error}") from None
