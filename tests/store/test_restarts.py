"""What files say of their own time, and what `serve` remembers of them."""

import json
import random
import sys
import time

import pytest

from rolloutwatch.embedded import next_fold, watched_file
from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch.transport import local_log
from rolloutwatch_core.config import Config
from rolloutwatch_core.runs.progress import unfinished_steps
from rolloutwatch_core.runs.steps import Step
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.stop_classes import StopClasses
from rolloutwatch_core.state.partition import Partition
from rolloutwatch_exporters.page.history import History
from rolloutwatch_exporters.page.series import series_document
from rolloutwatch_exporters.page.warming import Warmer
from rolloutwatch_store import open_store
from tests.checks.runs import CRASH, step, steps
from tests.core.folding import records_of
from tests.deployment import PATIENCE, Deployment
from tests.services.process import wait_until
from tests.support import read_paths, run_program, runs_of, write_jsonl

HOUR = 3600


STALLED = [("stalled", "warning")]


def test_dumps_that_never_grew_are_a_finished_run(serving):
    for number in range(5):
        serving.write(f"{number}.jsonl", step(number, 16))
    serving.start().write("4.jsonl", []).poll()
    assert (serving.alerts(HOUR), serving.report(HOUR).view.state.finished) == ([], True)
    assert not serving.report().view.state.finished


@pytest.mark.parametrize(("age", "fields"), [(HOUR, {}), (0, {"time": 1_700_000_000})])
def test_an_old_dump_in_which_every_rollout_raised_is_critical_at_once(serving, age, fields):
    serving.write("a.jsonl", step(0, 60, **CRASH, **fields), age).start()
    assert serving.alerts() == serving.alerts(HOUR) == [("rollout_errors", "critical")]


@pytest.mark.parametrize("name", ["0.jsonl", "1.jsonl"])
def test_dumps_that_grew_and_stopped_are_a_notice_before_and_after_a_restart(serving, name):
    serving.write("0.jsonl", step(0, 16)).start().write(name, step(1, 16)).poll()
    for _ in range(2):
        [finding] = serving.report(700).diagnosis.findings
        assert (finding.check, finding.severity, serving.report().diagnosis.findings) == ("stalled", "info", [])
        serving.start()


@pytest.mark.parametrize("name", ["a.rwlog", "a.jsonl"])
def test_a_log_without_a_finish_has_been_silent_since_it_was_written(serving, name):
    then = time.time() - 2 * HOUR
    heartbeat = {"event": "heartbeat", "running": 8, "time": then}
    serving.write(name, [*steps(range(3), 16, time=then), *step(3, 8, time=then), heartbeat], 2 * HOUR).start()
    view, diagnosis = serving.report()
    assert serving.alerts() == STALLED
    assert "2 h" in diagnosis.findings[0].message
    assert ([one.step for one in unfinished_steps(view, time.time())], view.state.live_pulses(time.time())) == ([3], [])
    assert serving.write(name, [{"event": "finish"}]).poll().alerts() == []


def test_heartbeats_that_go_on_do_not_hide_a_stall_from_a_new_serve(serving):
    serving.write("a.rwlog", steps(range(3), 16, time=time.time() - HOUR))
    serving.write("a.rwlog", [{"event": "heartbeat", "running": 8, "time": time.time()}]).start()
    assert (serving.alerts(), len(serving.report().view.state.live_pulses(time.time()))) == (STALLED, 1)


def test_a_live_log_with_a_slow_clock_has_not_stalled(serving):
    serving.write("a.rwlog", steps(range(3), 16, time=time.time() - HOUR)).start()
    assert serving.alerts() == []


@pytest.mark.parametrize("name", ["a.rwlog", "a.jsonl"])
def test_a_restart_reads_only_what_is_new_and_keeps_groups_whole(serving, name, monkeypatch):
    rows = steps(range(60), 8)
    serving.write(name, rows[:-3]).write("other.jsonl", step(60, 8)).start().close()
    folded, arrival = [], watched_file.Arrival
    monkeypatch.setattr(watched_file, "Arrival", lambda batch, at: folded.extend(batch.ids) or arrival(batch, at))
    view = serving.write(name, rows[-3:]).start().report().view
    assert len(folded) == 3
    assert [(one.samples, one.summary().total().groups.count) for one in view.steps] == [(8, 2)] * 61


def test_files_that_were_rewritten_or_deleted_while_it_was_down_take_their_findings_with_them(serving):
    serving.write("a.jsonl", steps(range(5), 64, reward=None)).write("b.jsonl", steps(range(5, 60), 8))
    serving.write("c.jsonl", steps(range(60, 120), 8)).start().close()
    (serving.folder / "a.jsonl").write_text("")
    serving.write("a.jsonl", steps(range(5), 12), age=10)
    (serving.folder / "c.jsonl").unlink()
    view, diagnosis = serving.start().report()
    assert (diagnosis.findings, view.state.samples, serving.store.views()[0].steps[-1].step) == ([], 500, 59)


def test_a_deleted_log_keeps_its_counts_even_if_no_log_is_left(serving):
    serving.write("a.rwlog", step(0, 8)).write("b.rwlog", step(1, 8)).start()
    (serving.folder / "a.rwlog").unlink()
    assert serving.poll().report().view.state.samples == serving.start().report().view.state.samples == 16
    (serving.folder / "b.rwlog").unlink()
    assert serving.start().report().view.state.samples == 16
    assert serving.write("c.rwlog", step(0, 4)).start().report().view.state.samples == 20


def test_runs_that_are_long_over_or_deleted_leave_room_under_the_cap(serving, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 3)
    serving.write("old.jsonl", [{"run": f"old-{n}", "reward": 1} for n in range(3)], 2 * HOUR).start()
    serving.write("new.jsonl", [{"run": f"new-{n}", "reward": 1} for n in range(3)]).poll()
    (serving.folder / "new.jsonl").unlink()
    serving.write("a.jsonl", [{"reward": 1}]).poll()
    assert [view.name for view in serving.store.views()] == ["old-0", "old-1", "old-2", "run"]


def test_a_small_live_file_is_read_before_a_large_old_one_is_through(serving, monkeypatch):
    monkeypatch.setattr(next_fold, "_SAMPLES_PER_FOLD", 8)
    monkeypatch.setattr("rolloutwatch.embedded.schedule.SHORTEST_PAUSE", 0.001)
    for number in range(50):
        serving.write("a.rwlog", step(number, 8, run="old"), 2 * HOUR)
    store, counts = serving.enter_context(open_store(Config(), None, "test", rows=False)), []

    def stopped(_):
        counts.append({view.name: view.state.samples for view in store.views()})
        if len(counts) == 3:
            serving.write("z.rwlog", step(0, 8))
        return store.status.ready

    (serving.folder / "z.rwlog").touch()
    FileFeed([serving.folder], store).follow(stopped)
    assert 0 < next(count for count in counts if "run" in count)["old"] < counts[-1]["old"] == 400


@pytest.mark.parametrize("field", ["run", "step"])
def test_a_flood_of_names_or_steps_is_folded_in_small_turns(serving, monkeypatch, field):
    monkeypatch.setattr(next_fold, "_SAMPLES_PER_FOLD", 1024)
    for first in range(0, 256, 64):
        serving.write("a.rwlog", [{"step": 0, field: number} for number in range(first, first + 64)])
    folds, add = [], Partition.add
    monkeypatch.setattr(Partition, "add", lambda self, arrivals: folds.append(arrivals) or add(self, arrivals))
    serving.start()
    sizes = [sum(len(arrival.batch.ids) for arrival in fold) for fold in folds]
    assert (sum(sizes), max(sizes)) == (256, {"run": 4, "step": 128}[field])


@pytest.mark.slow
def test_counts_and_rows_are_exact_after_sigkill_at_any_moment(tmp_path):
    rng, folder = random.Random(0), tmp_path / "run"
    rows = steps(range(400), 32)
    folder.mkdir()
    with Deployment(tmp_path) as deployment:
        for first in range(0, len(rows), 3200):
            exporter = deployment.exporter(folder).ready()
            for start in range(first, first + 3200, 400):
                local_log.append(folder / "a.rwlog", records_of(rows[start : start + 200]), 0o600)
                with (folder / "b.jsonl").open("a") as file:
                    file.writelines(json.dumps(row) + "\n" for row in rows[start + 200 : start + 390])
                write_jsonl(folder / f"{start}.json", [rows[start + 390 : start + 400]])
                time.sleep(rng.random() / 8)
            exporter.kill()
        exporter = deployment.exporter(folder).ready()
        exporter.wait_for(len(rows))
        assert exporter.run("run")["steps"] == runs_of(read_paths(folder))["run"]["steps"]
        wait_until(lambda: exporter.rows("run") >= len(rows), PATIENCE, "the rows")
        assert (exporter.rows("run"), "rebuilt" in exporter.output()) == (len(rows), False)


def test_a_long_runs_charts_are_saved_for_the_first_visit_after_a_restart(serving, monkeypatch):
    serving.write("a.jsonl", steps(range(300), 4)).start()
    Warmer(serving.store, History(StopClasses(), store=serving.store)).warm()
    serving.store.commit()
    view = serving.write("a.jsonl", step(3, 1)).start().report().view
    unpacked, summary = [], Step.summary
    monkeypatch.setattr(Step, "summary", lambda self: unpacked.append(self.step) or summary(self))
    document = series_document(view, History(StopClasses(), store=serving.store), "train")
    assert (unpacked, document["columns"]["samples"]) == ([3], [4, 4, 4, 5] + [4] * 296)


def test_the_checks_state_is_the_same_in_every_process():
    code = "from rolloutwatch_core import checks, config; print(checks.Diagnoser('r', config.Config()).checkpoint())"
    first, second = (run_program(sys.executable, "-c", code, env={"PYTHONHASHSEED": seed}).stdout for seed in "12")
    assert first == second != ""
