"""What a report says of the files that it read."""

from collections.abc import Iterable

import msgspec

LOCAL_LOG = "the local log"
"""The format of the files that workers write."""
PUBLISHED = "published dumps"
"""The name of the phase whose end `publish` sends after a run's dumps, which cannot say that the run has ended."""


class Input(msgspec.Struct, kw_only=True):
    """Files of one run that were read in the same way, or that were not read for the same reason."""

    path: str
    """The file, or the folder that holds them all."""
    files: int = 1
    format: str | None = None
    """None if they were not read."""
    runs: list[str] = []
    samples: int = 0
    origins: dict[str, str] = {}
    """Where the reward, the step and the group came from, and any field that was read under another name."""
    unused: list[str] = []
    """Keys or columns."""
    notes: list[str] = []
    skipped_lines: int = 0
    unreadable_files: int = 0
    """Those that could not be read, or not to their end. A file that is known to hold no rollouts is not one."""


def skipped_in(inputs: Iterable[Input], run: str) -> int:
    """The lines and files that this run's figures may lack."""
    return sum(one.skipped_lines + one.unreadable_files for one in inputs if run in one.runs)
