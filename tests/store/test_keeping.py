"""The store may hold what nothing else does, so no start and no failure of its disk loses any of it."""

import errno
import fcntl
import os
import tempfile
import time

import pytest

from rolloutwatch.readers.selection import Selection
from rolloutwatch_cli.storing import store_for
from rolloutwatch_core.config import Config
from rolloutwatch_store import database, open_store, opening
from rolloutwatch_store.rows import rows as rows_module
from tests.checks.runs import step, steps
from tests.core.folding import NOW, Lane
from tests.rows.runs import batches
from tests.services.process import wait_until
from tests.store.serving import full_disk, ids_in


def ids(numbers, size=8):
    return sorted(sample["id"] for sample in steps(numbers, size))


def test_a_start_without_rows_shows_the_history_and_loses_no_row(serving):
    serving.write("gone.rwlog", step(0, 8)).write("a.rwlog", step(1, 8)).write("a.jsonl", step(2, 8))
    serving.write("deleted.jsonl", step(9, 8)).start(rows=True).close()
    for name in "gone.rwlog", "deleted.jsonl":
        (serving.folder / name).unlink()
    serving.write("a.rwlog", step(3, 8)).write("b.rwlog", step(4, 8)).write("a.jsonl", step(5, 8))
    assert serving.start(rows=False).counts() == {"run": 48}
    serving.write("a.rwlog", step(6, 8))
    for _ in range(2):
        assert (serving.start(rows=True).counts(), ids_in(serving.store)) == ({"run": 56}, ids(range(7)))


def test_damaged_rows_cost_no_summary_and_are_read_again_where_they_can_be(serving):
    serving.write("gone.rwlog", step(0, 8)).write("a.rwlog", step(1, 8)).write("a.jsonl", step(2, 8))
    serving.start(rows=True).close()
    (serving.folder / "gone.rwlog").unlink()
    next(serving.data.rglob("catalog.sqlite")).write_bytes(b"nonsense" * 99)
    assert (serving.start(rows=True).counts(), ids_in(serving.store)) == ({"run": 24}, ids([1, 2]))


@pytest.mark.parametrize("other", [{"only": ("another",)}, {"run": "named"}, {"fields": {"reward": "group"}}])
def test_a_start_with_other_options_loses_no_deleted_log(serving, other):
    serving.write("a.rwlog", step(0, 8)).start(rows=True)
    (serving.folder / "a.rwlog").unlink()
    serving.start(rows=True, **other)
    assert (serving.start(rows=True).counts(), ids_in(serving.store)) == ({"run": 8}, ids([0]))


def test_two_spellings_of_a_path_share_a_default_store_that_is_never_swept_away(serving, monkeypatch, tmp_path):
    monkeypatch.setenv("ROLLOUTWATCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    serving.data = None
    serving.write("gone.rwlog", step(0, 8)).write("a.rwlog", step(1, 8)).start().close()
    (serving.folder / "gone.rwlog").unlink()
    os.utime(serving.store.folder, (0, 0))
    store_for(Config(), None, [tmp_path / "others"], Selection(), None, None, False).closing.close()
    assert serving.start(path=serving.folder.relative_to(tmp_path)).counts() == {"run": 16}


def test_a_data_folder_inside_a_watched_one_is_not_read(serving):
    serving.data = serving.folder / "data"
    serving.write("a.jsonl", step(0, 8)).start(rows=True)
    ids_in(serving.store)
    assert (serving.poll().counts(), serving.store.rejections(), len(serving.store.status.inputs)) == (
        {"run": 8},
        [],
        1,
    )


@pytest.mark.parametrize("most_waiting", [2**20, 100], ids=["rows wait in memory", "rows are read again"])
def test_after_a_full_disk_it_resumes_by_itself_with_nothing_missing(serving, monkeypatch, most_waiting):
    monkeypatch.setattr(rows_module, "_MOST_WAITING_BYTES", most_waiting)
    serving.write("a.rwlog", steps(range(5), 8)).write("a.jsonl", steps(range(5, 10), 8)).start(rows=True)
    for first in range(10, 130, 30):
        serving.write("a.rwlog" if first % 20 else "a.jsonl", steps(range(first, first + 30), 8))
        with full_disk():
            assert len(serving.poll().report().view.steps) == first + 30
        assert serving.store.problem
        monkeypatch.setattr(serving.store.rows, "_retry_at", time.monotonic() + 3600 * (first < 100))
    wait_until(lambda: serving.poll().store.problem is None, 60, "the store")
    assert ids_in(serving.poll().store) == ids(range(130))
    for path in serving.folder.glob("*.rwlog"):
        path.unlink()
    assert (len(serving.start(rows=True).report().view.steps), ids_in(serving.store)) == (130, ids(range(130)))


def test_a_store_opens_on_a_full_disk_and_a_kill_there_counts_nothing_twice(serving):
    serving.write("a.rwlog", steps(range(50), 8)).start().close()
    serving.write("a.rwlog", steps(range(50, 100), 8))
    with full_disk():
        assert len(serving.start().report().view.steps) == 100
        assert "waits in memory" in serving.store.problem
        serving.close()
    assert (serving.start().counts(), serving.store.problem) == ({"run": 800}, None)


def test_the_fallback_store_stays_within_its_room_and_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(opening, "_TEMPORARY_BYTES", room := 2**21)
    monkeypatch.setattr(database, "_IN_MEMORY_BYTES", 120_000)
    with open_store(Config(), None, "test") as store:
        lane = Lane(store, open_steps=4, close_grace_seconds=0)
        for first in range(0, 400, 10):
            lane.send(steps(range(first, first + 10), 8))
            store.apply("0", [], rows=batches([{"id": os.urandom(60).hex(), "step": first} for _ in range(1500)]))
            store.tend(60)
            assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < room
        view = store.judge(store.view("run"), NOW).view
        assert (view.state.samples, view.steps[-1].step, store.problem) == (3200, 399, None)
        assert 32 <= len(view.steps) < 400
        assert 1500 <= len(ids_in(store)) < 60_000


@pytest.fixture
def without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_on_a_network_folder_it_needs_neither_locks_nor_shared_memory(serving, without_locks):
    serving.write("a.rwlog", step(0, 8)).start(rows=True)
    assert (serving.store.problem, list(serving.data.rglob("*-shm"))) == (None, [])
    with open_store(Config(), serving.data, "test") as second:
        assert "another rolloutwatch is using it" in second.problem
    (serving.folder / "a.rwlog").unlink()
    assert (serving.start(rows=True).counts(), ids_in(serving.store)) == ({"run": 8}, ids([0]))


@pytest.mark.parametrize(("age", "is_taken"), [(5, True), (120, False)])
def test_without_locks_another_machines_lease_holds_until_it_lapses(tmp_path, without_locks, age, is_taken):
    (lease := tmp_path / "rolloutwatch-store/lease").parent.mkdir()
    lease.write_text("elsewhere 1")
    os.utime(lease, (time.time() - age,) * 2)
    with open_store(Config(), tmp_path, "test", rows=False) as store:
        assert (store.problem is not None) == is_taken
