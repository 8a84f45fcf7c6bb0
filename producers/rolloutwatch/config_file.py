"""Loads the configuration and follows its changes, for the commands and for a trainer that folds its own log."""

import logging
import time
from pathlib import Path

from msgspec.structs import replace

from rolloutwatch_core.checks.settings import ConfigError
from rolloutwatch_core.config import Config, parse_config
from rolloutwatch_core.query.monitor import Monitor

logger = logging.getLogger(__name__)

_RELOADED = ("checks", "findings", "overrides", "rules", "signals")
_LOOK_SECONDS = 1.0


def load_config(path: Path | None) -> Config:
    """The defaults without a path. Raises `ConfigError`, which names the file and what is wrong with it."""
    if path is None:
        return Config()
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (ConfigError, UnicodeError) as error:
        raise ConfigError(f"{path}: {error}") from None


class ConfigFollower:
    """Gives a monitor the checks' settings whenever their file changes. A file that is wrong changes nothing."""

    def __init__(self, path: Path | None, monitor: Monitor) -> None:
        self._path, self._monitor = path, monitor
        self._taken: Config | str = monitor.config
        self._seen: Config | str = self._taken
        self._looked_at = time.monotonic()

    def look(self) -> None:
        """Call it often, on the feed's thread. A change counts once two looks agree, since it may be half written."""
        if self._path is None or time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return
        earlier, self._looked_at = self._seen, time.monotonic()
        try:
            self._seen = load_config(self._path)
        except ConfigError as error:
            self._seen = str(error)
        if self._taken != self._seen == earlier:
            self._taken = self._seen
            self._take(self._seen)

    def _take(self, loaded: Config | str) -> None:
        monitor = self._monitor
        monitor.config_problem = loaded if isinstance(loaded, str) else None
        if isinstance(loaded, str):
            logger.error("the configuration stays as it was: %s", loaded)
            return
        config = replace(monitor.config, **{section: getattr(loaded, section) for section in _RELOADED})
        if config != monitor.config:
            monitor.reconfigure(config)
            logger.info("took up the changes in %s", self._path)
        if later := [name for name in Config.__struct_fields__ if getattr(config, name) != getattr(loaded, name)]:
            logger.warning("the changes to [%s] in %s wait for a restart", "], [".join(later), self._path)
