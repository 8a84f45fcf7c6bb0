"""Where stores lie. A data folder has one, and more only if that one did not suit some start."""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from pathlib import Path

OWN = "rolloutwatch-store"
"""All that we write is in this subfolder, so a data folder may hold other things."""
SUMMARIES = "summaries.sqlite"
ROWS = "rows"
DAMAGED = "DAMAGED"
"""A file that marks the summaries beside it."""


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rolloutwatch")  # noqa: PTH111
    return Path(os.environ.get("ROLLOUTWATCH_CACHE_DIR") or home)


def default_folder(identity: str, earlier: Sequence[str] = ()) -> Path:
    """One for each set of inputs. `earlier` has the names that release 0.1 may have given them."""
    parent = cache_folder() / "stores"
    folders = [parent / blake2b(os.fsencode(name), digest_size=8).hexdigest() for name in (identity, *earlier)]
    found = next((folder for folder in folders if os.path.isdir(folder / OWN)), folders[0])  # noqa: PTH112
    if found != folders[0]:
        with suppress(OSError):
            folders[0].symlink_to(found.name)  # So that any spelling of the paths finds it from now on.
    return found


def taken(own: Path) -> list[Path]:
    """The folders that hold a store, the oldest first."""
    others = sorted(own.glob("store-*"), key=lambda place: (len(place.name), place.name))
    return [place for place in (own, *others) if (place / SUMMARIES).exists()]


def unused(own: Path) -> Path:
    """A folder for one more store. It does not exist yet, unless it is `own`."""
    if not taken(own):
        (own / DAMAGED).unlink(missing_ok=True)
        return own
    return next(place for number in count(2) if not (place := own / f"store-{number}").exists())
