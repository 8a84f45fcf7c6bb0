"""Loads the configuration, for the commands and for a trainer that folds its own log."""

from pathlib import Path

from rolloutwatch_core.checks.settings import ConfigError
from rolloutwatch_core.config import Config, parse_config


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
