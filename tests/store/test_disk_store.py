"""The store on disk, against a monitor that holds everything in memory."""

import random
import shutil
import sqlite3
import stat
import time

import pytest

from rolloutwatch_core.checks import checkpoint
from rolloutwatch_core.config import Config, parse_config
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.query.document import run_document
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.schema.sample import Sample
from rolloutwatch_core.state.settings import FoldConfig
from rolloutwatch_store import database, default_folder, disk_store, open_store, stored_index
from rolloutwatch_store.segments import Segments
from tests.checks.runs import CRASH, step, steps
from tests.core.folding import NOW, Lane
from tests.store.serving import full_disk

CLOSING = Config(fold=FoldConfig(open_steps=4, close_grace_seconds=0))


class Kept:
    """A partition whose records go to a store and to a plain monitor."""

    def __init__(self, folder, config=CLOSING):
        self.folder, self.config = folder, config
        self.store = open_store(config, folder, "test", rows=False)
        self.lane = Lane(open_steps=4, close_grace_seconds=0)
        self._apply, self.lane.monitor.apply = self.lane.monitor.apply, self._apply_to_both

    def _apply_to_both(self, partition, records):
        return self._apply(partition, records) + self.store.apply(partition, records)

    def send(self, rows, now=NOW, tend=True):
        self.lane.send(rows, now)
        self.store.commit()
        if tend:
            self.tend()
        return self

    def tend(self):
        self.store._rest_until = 0
        assert not self.store.tend(60)

    def restart(self, config=None):
        self.store.closing.close()
        self.store = open_store(config or self.config, self.folder, "test", rows=False)

    def findings(self):
        return document(self.store)["findings"]

    def agrees(self):
        assert document(self.store) == document(self.lane.monitor)
        return True


def document(monitor):
    return run_document(monitor.judge(monitor.view("run"), NOW), monitor.config.stop_reasons)


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_store, "_MOST_WAITING_STEPS", 20)
    monkeypatch.setattr(time, "time", lambda: NOW)
    kept = Kept(tmp_path / "data")
    yield kept
    kept.store.closing.close()


@pytest.fixture
def unpacked(monkeypatch):
    numbers, summary = [], Step.summary
    monkeypatch.setattr(Step, "summary", lambda self: numbers.append(self.step) or summary(self))
    return numbers


def troubled(rng):
    """Two attempts, the second going back, with validations and incidents. A list for each step."""
    resumed_at, parts = rng.randint(30, 70), []
    for attempt, numbers in ("1", range(resumed_at)), ("2", range(resumed_at - rng.randint(0, 25), 130)):
        bad = {}
        for number in numbers:
            bad = rng.choice([{}, {}, CRASH, {"reward": None}]) if number % 10 == 0 else bad
            parts.append(step(number, 16, attempt=attempt, time=NOW - 500 + len(parts), **bad))
            if number % 3 == 0:
                parts[-1] += step(number, 8, attempt=attempt, time=NOW - 500 + len(parts), split="val")
    return parts


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_a_monitor_in_memory_through_backlogs_and_restarts(kept, seed):
    rng = random.Random(seed)
    parts = troubled(rng)
    if seed % 3 == 2:
        parts = parts[80:] + parts[:80]  # As when an older log is published later.
    while parts:
        count = rng.choice([1, 3, 10, 60])
        kept.send([row for part in parts[:count] for row in part], tend=rng.random() < 0.7)
        del parts[:count]
        if rng.random() < 0.3:
            kept.store.reports(NOW)
            kept.store.commit()
            kept.restart()
    kept.tend()
    assert kept.agrees()
    assert kept.findings()
    kept.restart()
    assert kept.agrees()


def test_memory_and_a_restart_take_only_the_newest_steps(kept, unpacked):
    kept.send(steps(range(300), 8))
    assert len(kept.store.views()[0].steps) <= 40 < len(kept.store.view("run").steps) == 300
    kept.restart()
    unpacked.clear()
    kept.store.reports(NOW)
    assert min(unpacked) >= 300 - 24


@pytest.mark.parametrize(("late", "judged_again"), [(0, range(1, 11)), (8, range(12, 25))])
def test_a_restart_judges_again_only_the_last_few_steps_and_those_that_changed(kept, unpacked, late, judged_again):
    for number in range(60):
        kept.send(step(number, 16, **(CRASH if number > 45 else {}))).store.reports(NOW)
    kept.send(step(48, late), NOW + 1).restart()
    unpacked.clear()
    kept.store.reports(NOW)
    assert len(unpacked) in judged_again
    assert kept.agrees()
    assert kept.findings()


def test_so_does_a_restart_before_the_older_steps_are_judged(kept, unpacked):
    [before] = kept.send([*steps(range(300), 16), *step(300, 16, reward=None)], tend=False).store.reports(NOW)
    kept.store.commit()
    kept.restart()
    unpacked.clear()
    [after] = kept.store.reports(NOW)
    assert (after.diagnosis, len(unpacked)) == (before.diagnosis, 2)
    kept.tend()
    assert kept.agrees()


def test_the_newest_steps_of_a_backlog_are_judged_before_the_rest(kept, unpacked):
    kept.send([*step(0, 16, reward=None), *steps(range(1, 300), 16), *step(300, 16, reward=None)], tend=False)
    [(_, diagnosis)] = kept.store.reports(NOW)
    assert ([one.first_step for one in diagnosis.findings], min(unpacked)) == ([300], 269)
    kept.tend()
    assert [one["first_step"] for one in kept.findings() if one["severity"] != "info"] == [0, 300]


def test_one_runs_burst_is_not_judged_in_one_go(kept, unpacked, monkeypatch):
    monkeypatch.setattr(disk_store, "_MOST_WAITING_STEPS", 1000)
    kept.send(steps(range(300), 1), tend=False).store.reports(NOW)
    assert set(unpacked) == set(range(268, 300))


def test_a_burst_in_a_very_long_run_is_judged_without_listing_its_settled_steps(kept, monkeypatch):
    monkeypatch.setattr(stored_index, "_MOST_SURVEYED", 100)
    kept.send(steps(range(100), 16))
    listed, plain = [], Segments._steps
    with monkeypatch.context() as patch:
        patch.setattr(Segments, "_steps", lambda *args: listed.extend(found := plain(*args)) or found)
        kept.send(steps(range(100, 110), 16, **CRASH) + steps(range(110, 200), 16))
    assert min(one.step for one in listed) == 100 - disk_store.UNSETTLED_STEPS
    assert kept.agrees()
    assert {one["first_step"] for one in kept.findings()} == {100}


def test_one_late_sample_is_counted_for_next_to_nothing_and_many_are_judged(kept, unpacked):
    kept.send(steps(range(200), 8)).store.reports(NOW)
    unpacked.clear()
    kept.send(step(5, 1)).store.reports(NOW)
    assert (unpacked, kept.store.view("run").steps[5].samples) == ([], 9)
    assert [one["first_step"] for one in kept.send(step(6, 64, reward=None, group=None)).findings()] == [6]


def test_a_flood_of_strays_neither_fills_memory_nor_hides_the_run(kept):
    kept.send(steps(range(50), 16)).send([{"step": 10**9 + n, "reward": 1} for n in range(300)])
    kept.restart()
    kept.send(steps([50, 51], 16, reward=None))
    assert len(kept.store.views()[0].steps) < 80
    assert kept.agrees()
    assert kept.findings()[0]["first_step"] == 50


@pytest.mark.parametrize("length", [30, 90])
def test_a_finding_keeps_its_id_and_baseline_when_history_expires(kept, length):
    kept.send(steps(range(12), 64, turns=12), NOW - 100 * 86_400)
    for number in range(12, length):
        kept.send(step(number, 64, turns=1, reward=0), NOW - 100 * 86_400 * (number < length - 6))
    before = kept.findings()
    assert "turn_collapse" in [one["check"] for one in before if one["active"]]
    for monitor in kept.store, kept.lane.monitor:
        monitor.drop_history(NOW)
    kept.store.commit()
    kept.restart()
    kept.tend()
    assert (len(kept.store.view("run").steps), kept.findings()) == (6, before)
    assert kept.agrees()


def test_steps_that_came_before_their_runs_state_survive_a_crash(kept):
    lane = Lane(open_steps=4, close_grace_seconds=0).send(steps(range(20), 8))
    kept.store.apply("0", lane.steps)
    kept.store.commit()
    kept.restart()
    kept.store.apply("0", lane.state.items())
    assert document(kept.store) == document(lane.monitor)


def test_other_thresholds_judge_the_history_again(kept):
    kept.send([*steps(range(3), 16, reward=None), *steps(range(3, 90), 16)])
    assert kept.findings()
    kept.restart(parse_config("checks.reward_missing.mute = true"))
    kept.tend()
    assert kept.findings() == []
    kept.restart()
    kept.tend()
    assert kept.agrees()


def with_expired_history(kept, is_over):
    """Rewards went missing in steps that have since expired, and may still be missing."""
    kept.send([*steps(range(10), 16), *steps(range(10, 14), 16, reward=None)], NOW - 100 * 86_400)
    rest = {} if is_over else {"reward": None}
    kept.send(steps(range(14, 30), 16, **rest), NOW - 100 * 86_400).send(steps(range(30, 90), 16, **rest))
    kept.store.drop_history(NOW)
    kept.store.commit()
    assert kept.store.view("run").steps[0].step == 30
    return kept.findings()


@pytest.mark.parametrize("is_over", [True, False])
@pytest.mark.parametrize("change", ["thresholds", "release"])
def test_findings_of_expired_steps_stay_when_the_checks_change(kept, monkeypatch, change, is_over):
    def outline():
        return [(one["id"], one["incident"], one["first_step"], one["active"]) for one in kept.findings()]

    [finding] = with_expired_history(kept, is_over)
    if change == "release":
        monkeypatch.setattr(checkpoint, "VERSION", 2)
        monkeypatch.setattr(disk_store, "findings_in", None)
    for threshold in 0.06, 0.07:
        kept.restart(parse_config(f"checks.reward_missing.warning = {threshold}") if change == "thresholds" else None)
        assert outline() == [(finding["id"], finding["incident"], 10, not is_over)]
        kept.tend()
        kept.store.drop_history(NOW + 1)
        assert outline() == [(finding["id"], finding["incident"], 10, not is_over)]


def overwrite(path):
    path.write_bytes(b"nonsense" * 999)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:9000])


def rot(path):
    path.write_bytes(path.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\xfe"))


def upgrade(path):
    with sqlite3.connect(path) as connection:
        connection.execute("PRAGMA user_version=99")
    connection.close()


@pytest.mark.parametrize("harm", [overwrite, cut_short, rot, upgrade])
def test_a_store_that_cannot_be_read_is_left_as_it_is_and_another_is_built(kept, caplog, harm):
    kept.send(steps(range(50), 8)).store.closing.close()
    [path] = kept.folder.rglob("summaries.sqlite")
    sound = path.read_bytes()
    harm(path)
    harmed = path.read_bytes()
    kept.restart()
    assert (kept.store.views(), kept.store.problem, path.read_bytes()) == ([], None, harmed)
    assert "is left as it is" in caplog.text
    kept.send(step(50, 8)).restart()
    assert kept.store.view("run").steps[-1].step == 50
    path.write_bytes(sound)  # As from a backup, or with the newer release again.
    kept.restart()
    assert len(kept.store.view("run").steps) == 50


def test_a_summary_that_rots_on_disk_is_noticed_and_the_next_start_rebuilds(kept):
    kept.send(steps(range(90), 8))
    kept.store._database.write("UPDATE segments SET record = substr(record, 2) WHERE step = 3")
    kept.store.view("run").steps[3].summary()
    kept.send(step(90, 64, reward=None))
    assert "is damaged" in kept.store.problem
    assert [one.check for one in kept.store.reports(NOW)[0].diagnosis.findings] == ["reward_missing"]
    kept.restart()
    assert kept.store.views() == []


def test_when_too_much_has_waited_for_the_disk_alerts_go_on_and_a_restart_resumes(kept, monkeypatch):
    kept.send(steps(range(50), 8))
    monkeypatch.setattr(database, "_MOST_WAITING_BYTES", 20_000)
    with full_disk():
        for number in range(50, 200):
            kept.send(step(number, 8, reward=None if number >= 150 else lambda place: place % 2))
    [(view, diagnosis)] = kept.store.reports(NOW)
    assert "too much has waited" in kept.store.problem
    assert (view.state.samples, len(view.steps) <= 40, diagnosis.findings[0].first_step) == (1600, True, 150)
    kept.restart()
    view = kept.store.view("run")
    assert 400 <= view.state.samples == sum(one.samples for one in view.steps) < 1600


def test_rows_that_cannot_be_written_are_a_problem_of_the_store(tmp_path):
    with open_store(Config(), tmp_path, "test") as store:
        Lane(store).send(step(0, 8))
        store.apply("0", [], rows=list(batches_of([Sample(step=0, time=NOW)], "run")))
        store.commit()
        shutil.rmtree(store.rows.folder)
        with store.rows.reading("run", 10):
            assert "could not write the rows" in store.problem


def test_a_folder_that_is_in_use_or_cannot_be_made_gives_a_message_and_a_working_store(kept, tmp_path):
    (tmp_path / "file").touch()
    for folder, cause in (kept.folder, "another rolloutwatch is using it"), (tmp_path / "file/data", "not a directory"):
        with open_store(Config(), folder, "test", rows=False) as store:
            assert cause in store.problem
            assert Lane(store).send(step(0, 8)).run_state().samples == 8


def test_a_store_of_other_inputs_is_not_mistaken_for_these(kept):
    kept.send(step(0, 8)).store.closing.close()
    with open_store(CLOSING, kept.folder, "others", rows=False) as store:
        assert store.views() == []
    kept.restart()
    assert kept.agrees()
    assert default_folder("these") != default_folder("others")


def test_its_files_are_private(tmp_path):
    with open_store(Config(), tmp_path / "data", "test") as store:
        Lane(store).send(step(0, 8))
        store.commit()
        paths = [tmp_path / "data", *(tmp_path / "data").rglob("*")]
        assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}
