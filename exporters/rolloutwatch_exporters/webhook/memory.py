"""What the webhook remembers over a restart. docs/formats.md describes the format."""

from typing import Protocol

import msgspec

from rolloutwatch_core.checks.findings import Finding

VERSION = 3


class Entry(msgspec.Struct):
    """An incident that was posted. Its key is the id that it had then."""

    finding: Finding
    """Its lead when it was last seen."""
    open: bool
    critical: bool
    returns: int = 0
    reminded_of: float | None = None
    """The time of the acknowledgement whose lapse has been paged."""


class WatchedRun(msgspec.Struct):
    since: float
    """What arrived of the run before this time is history."""
    may_be_copy: bool = False
    """It appeared without fresh times, so only its going on shows that it is being trained."""
    entries: dict[str, Entry] = {}


class Post(msgspec.Struct, frozen=True):
    """A post that the receiver has not accepted yet."""

    run: str
    incident: str
    made_at: float
    body: str


class State(msgspec.Struct):
    watched_until: float | None = None
    """When the runs were last looked at. None if nothing is remembered."""
    runs: dict[str, WatchedRun] = {}
    posts: dict[str, Post] = {}
    """By their delivery ids, oldest first."""


class Memory(Protocol):
    """Keeps the state, and lets one process at a time post from it. One thread makes all calls."""

    problem: str | None
    """Why a restart or another replica may repeat or miss posts."""

    def claim(self, is_fit: bool) -> State | None:
        """The state, if this process is the one to post. It is the same object for as long as that stays so.

        A process that cannot read its input is not fit, and gives way to one that can.
        """

    def save(self, state: State) -> None:
        """Returns once the state is durable, or has set `problem`."""

    def close(self) -> None:
        """Lets another process take over at once."""
