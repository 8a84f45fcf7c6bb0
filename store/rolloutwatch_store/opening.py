"""Opens the store in a data folder. Whatever is wrong with the folder, the result is a store that works.

A store may hold what nothing else does, so one that does not suit is left as it is, and another is made beside it.
"""

import logging
import os
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory

from rolloutwatch_core.config import Config
from rolloutwatch_store import places
from rolloutwatch_store.database import Database, is_damage, saved_positions
from rolloutwatch_store.disk_store import ROWS_MARK, DiskStore
from rolloutwatch_store.locking import lock
from rolloutwatch_store.rows import Rows
from rolloutwatch_store.store import KAFKA_ROWS, Store

logger = logging.getLogger(__name__)

_INPUTS = "inputs"
_EARLIER_INPUTS = "identity"
"""Release 0.1 kept its own checksum under this name, and deletes a store in which that has changed."""
_ROWS_ID = "rows id"
_TEMPORARY_BYTES = 64 * 2**20
"""The chart's /tmp is this small, and no call can tell: a pod that passes its volume's limit is evicted."""

Positions = Mapping[str, bytes]


def open_store(
    config: Config,
    folder: Path | None,
    identity: str,
    rows: bool = True,
    *,
    earlier: Sequence[str] = (),
    is_best: Callable[[Positions], bool] = lambda _: False,
) -> Store:
    """`identity` names the inputs, and `earlier` has the names that release 0.1 may have given them.

    `is_best` chooses among several stores of these inputs. Without a folder, or with one that cannot be used, the store
    lasts as long as the process.
    """
    rows, problem = rows and config.rows.enabled, None
    try:
        if folder is not None:
            return _open(config, folder, [identity, *earlier], rows, is_best)
    except (OSError, sqlite3.Error) as error:
        cause = "another rolloutwatch is using it" if isinstance(error, BlockingIOError) else _describe(error)
        problem = (
            f"cannot use the data folder {folder}: {cause}. Alerts go on, but less history is kept, and a restart will "
            "read everything again"
        )
        logger.warning("%s", problem)
    store = _temporary(config, rows)
    store.problem = problem
    return store


def _temporary(config: Config, keeps_rows: bool) -> Store:
    """Its summaries are in memory, so that only the rows need room."""
    with ExitStack() as stack:
        stack.callback((database := Database(None)).close)
        folder = rows = None
        try:
            temporary = TemporaryDirectory(prefix="rolloutwatch-store-", ignore_cleanup_errors=True)
            (folder := Path(stack.enter_context(temporary), places.OWN)).mkdir(mode=0o700)
            if keeps_rows:
                rows = Rows(
                    folder / places.ROWS, config.rows, room=min(shutil.disk_usage(folder).free, _TEMPORARY_BYTES)
                )
                stack.callback(rows.close)
        except OSError as error:
            folder = None
            logger.warning("cannot use a temporary folder (%s), so no rows are kept", _describe(error))
        store = DiskStore(config, database, rows, folder)
        store.closing = stack.pop_all()
        return store


def _open(config: Config, folder: Path, names: list[str], rows: bool, is_best: Callable[[Positions], bool]) -> Store:
    own = folder / places.OWN
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    own.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        lock(own, stack)
        suitable, left, store = {}, {}, None
        for place in places.taken(own):
            try:
                if _is_of(saved := saved_positions(place / places.SUMMARIES), names):
                    suitable[place] = saved
                else:
                    left[place] = "it was made from other inputs"
            except sqlite3.Error as error:
                left[place] = _damage(error)
        for place in sorted(suitable, key=lambda place: len(suitable) > 1 and not is_best(suitable[place])):
            try:
                store = _resume(config, own, place, names[0], rows, stack)
                break
            except (ValueError, TypeError, sqlite3.Error) as error:
                left[place] = _damage(error)
        if store is None:
            for place, why in left.items():
                logger.warning("the store in %s is left as it is (%s), and another is being built", place, why)
            (place := places.unused(own)).mkdir(mode=0o700, exist_ok=True)
            store = _resume(config, own, place, names[0], rows, stack)
        store.closing = stack.pop_all()
        return store


def _is_of(saved: Positions, names: list[str]) -> bool:
    if _INPUTS in saved:
        return saved[_INPUTS] == _checksum(names[0])
    earlier = [_checksum(f"{name}\n1 {had_rows}") for name in names for had_rows in (True, False)]
    return saved.get(_EARLIER_INPUTS) in (None, *earlier)


def _resume(config: Config, own: Path, place: Path, identity: str, keeps_rows: bool, closing: ExitStack) -> Store:
    with ExitStack() as stack:
        stack.callback((database := Database(place / places.SUMMARIES)).close)
        saved, rows = database.positions(), None
        positions = {_INPUTS: _checksum(identity), _ROWS_ID: saved.get(_ROWS_ID, b"0")}
        if keeps_rows:
            rows = Rows(place / places.ROWS, config.rows, mark := int(saved.get(ROWS_MARK, 0)))
            stack.callback(rows.close)
            if rows.problem is not None:
                raise OSError(rows.problem)
            if rows.lost or not mark:
                positions[_ROWS_ID] = b"%d" % secrets.randbits(62)
            rows.keep_only([KAFKA_ROWS, *database.partitions()])  # Files may have gone while no rows were kept.
        store = DiskStore(config, database, rows, own)
        store.rows_id = int(positions[_ROWS_ID])
        store.apply("", [], positions={name: value for name, value in positions.items() if value != saved.get(name)})
        store.commit()
        if database.error is not None:
            raise database.error
        closing.enter_context(stack.pop_all())
        return store


def _checksum(text: str) -> bytes:
    return blake2b(os.fsencode(text)).digest()


def _damage(error: Exception) -> str:
    """Raises the error again if the disk is at fault, and not the store."""
    if not is_damage(error):
        raise error
    return f"it is damaged or of another release: {error}"


def _describe(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()
