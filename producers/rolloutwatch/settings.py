"""A worker's settings. They all come from the environment; `init` puts its arguments there."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from rolloutwatch.notices import warn_once
from rolloutwatch_connection.connection import Connection, is_on
from rolloutwatch_core.formats.receipt import INGEST_PATH
from rolloutwatch_core.schema.coerce import safe_name
from rolloutwatch_core.schema.interrupts import ignoring
from rolloutwatch_core.schema.sample import DEFAULT_RUN

DEFAULT_DIR = "rolloutwatch-logs"
_DAY = 86_400
_FEW_TRANSCRIPTS = 3

D = TypeVar("D")

_PLAIN = """ATTEMPT BROKERS CACHE_DIR CONFIG DATA_DIR DIR DISABLED ERROR_MESSAGES FILE_MODE FREE_BYTES GUARD_METRICS
INGEST_URL LOG_BYTES LOG_DAYS PUBLIC_URL REWARD_KEY ROWS RUN SASL_EXTENSIONS SASL_MECHANISM SASL_TOKEN_PROVIDER SCAN
SECURITY_PROTOCOL SEND_TRANSCRIPTS SPOOL_BYTES TLS_CA_FILE TLS_CERT_FILE TLS_KEY_FILE TOPIC_PREFIX TRACEBACKS
TRANSCRIPT_BYTES TRANSCRIPTS URL WEBHOOK_FORMAT WEBHOOK_STATE WORKER"""
_SECRET = "INGEST_TOKEN SASL_PASSWORD SASL_TOKEN SASL_USERNAME TLS_KEY_PASSWORD TOKEN WEBHOOK"
VARIABLES = frozenset(
    [f"ROLLOUTWATCH_{name}" for name in _PLAIN.split()]
    + [f"ROLLOUTWATCH_{name}{suffix}" for name in _SECRET.split() for suffix in ("", "_FILE")]
)
"""Every variable that a worker or a command reads."""


class Retention(NamedTuple):
    """Of the files of one kind in a folder. 0 is no limit."""

    bytes: int = 0
    seconds: float = 0


class Destination(msgspec.Struct, frozen=True):
    directory: Path
    brokers: str | None
    topic_prefix: str | None
    spool_bytes: int
    file_mode: int
    error_messages: bool
    log_retention: Retention = Retention()
    transcripts: int = 0
    """How many groups in 32 keep theirs. `client/choosing.py` adds others in proportion."""
    transcript_retention: Retention = Retention()
    free_bytes: int | None = None
    """What to leave free on the disk. None is a default that depends on its size."""
    sends_transcripts: bool = True
    scans: bool = True
    config_file: str = ""
    ingest_url: str = ""

    @property
    def is_remote(self) -> bool:
        return bool(self.brokers or self.ingest_url)

    def monitor_url(self) -> str:
        """Where a trainer asks about a run that it sends away."""
        return os.environ.get("ROLLOUTWATCH_URL", "").strip() or self.ingest_url

    @property
    def reads_text(self) -> bool:
        """Unless it does, nothing is spent on a conversation's text."""
        return self.scans or self.transcripts > 0

    def connection(self) -> Connection | None:
        return Connection(self.brokers, self.topic_prefix, os.environ) if self.brokers else None


class Settings(msgspec.Struct, frozen=True):
    run: str
    attempt: str | None
    worker: str
    disabled: bool
    destination: Destination

    @classmethod
    def from_environment(cls) -> "Settings":
        """A wrong setting is reported and replaced by its default: it must not stop training."""
        given = {
            name.removeprefix("ROLLOUTWATCH_"): value.strip()
            for name, value in os.environ.items()
            if name.startswith("ROLLOUTWATCH_") and value.strip()
        }
        most_seconds = _days(given, "LOG_DAYS") * _DAY
        return cls(
            run=safe_name(given.get("RUN", DEFAULT_RUN)),
            attempt=safe_name(given.get("ATTEMPT", "")) or None,
            worker=safe_name(given.get("WORKER") or f"{socket.gethostname()}:{os.getpid()}"),
            disabled=is_on(given.get("DISABLED")),
            destination=Destination(
                directory=absolute(given.get("DIR", DEFAULT_DIR)),
                # A sandbox may inherit the brokers of a trainer, and cannot reach them.
                brokers=None if "INGEST_URL" in given else given.get("BROKERS"),
                ingest_url=given.get("INGEST_URL", "").rstrip("/").removesuffix(INGEST_PATH),
                topic_prefix=given.get("TOPIC_PREFIX"),
                spool_bytes=_integer(given, "SPOOL_BYTES", 256 * 2**20),
                file_mode=_integer(given, "FILE_MODE", 0o600, base=8) & 0o666,
                error_messages=is_on(given.get("ERROR_MESSAGES"), default=True),
                log_retention=Retention(_integer(given, "LOG_BYTES", 0), most_seconds),
                transcripts=_transcripts(given.get("TRANSCRIPTS", "0")),
                transcript_retention=Retention(_integer(given, "TRANSCRIPT_BYTES", 2**30), most_seconds),
                free_bytes=_integer(given, "FREE_BYTES", None),
                sends_transcripts=is_on(given.get("SEND_TRANSCRIPTS"), default=True),
                scans=is_on(given.get("SCAN"), default=True),
                config_file=given.get("CONFIG", ""),
            ),
        )


def absolute(path: str | os.PathLike[str]) -> Path:
    """It stays relative if the working directory has been deleted, and writing to it then says what is wrong."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111  `Path.expanduser` raises where there is no home.
    with ignoring(FileNotFoundError):
        return path.absolute()
    return path


def _integer(given: Mapping[str, str], name: str, default: D, base: int = 10) -> int | D:
    try:
        return max(int(given[name], base), 0) if name in given else default
    except ValueError:
        warn_once(name, f"ROLLOUTWATCH_{name} is not a whole number in base {base}, so the default applies")
        return default


def _transcripts(text: str) -> int:
    """Only a clear yes turns it on, since it writes prompts to disk."""
    if text.isdecimal():
        return int(text)
    if text.lower() in ("true", "yes", "on"):
        return _FEW_TRANSCRIPTS
    if is_on(text):
        warn_once("TRANSCRIPTS", "ROLLOUTWATCH_TRANSCRIPTS is not a whole number, so no transcripts are kept")
    return 0


def _days(given: Mapping[str, str], name: str) -> float:
    with ignoring(ValueError):
        if (days := float(given.get(name, 0))) >= 0:
            return days
    warn_once(name, f"ROLLOUTWATCH_{name} is not a number of days, such as 7 or 0.5, so there is no limit on age")
    return 0
