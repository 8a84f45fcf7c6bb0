"""Too many runs, producers or names harm no other run, and never pass unseen."""

import pytest

from rolloutwatch_core.config import DAY
from rolloutwatch_core.schema import limits
from rolloutwatch_core.state import folding
from rolloutwatch_core.state.admission import REAL_FROM_SAMPLES
from rolloutwatch_core.state.open_steps import OpenSteps
from tests.core.folding import NOW, Lane, records_of
from tests.support import runs_of

CAP = 120
STEP = [{"reward": 1}] * 64


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", CAP)


def flood(count, samples=1, prefix="job"):
    return [record for n in range(count) for record in records_of([{}] * samples, f"{prefix}-{n}", "p")]


def counted(lane):
    return {view.name: view.state.samples for view in lane.monitor.views()}


def test_a_flood_of_runs_lands_in_other_and_says_so(caplog):
    lane = Lane().send_records(flood(CAP + 200)).send_records(flood(5, prefix="more"))
    assert (len(counted(lane)), counted(lane)["other"], lane.run_state("other").capped) == (CAP + 1, 205, {"run": 205})
    assert caplog.text.count("reached the cap on runs") == 1


@pytest.mark.parametrize("size", [1, 8, 32])
def test_a_real_run_gets_its_own_name_in_the_middle_of_a_flood(size):
    lane = Lane().send_records(flood(CAP + 150, size)).send(STEP, run="real")
    assert counted(lane)["real"] == 64
    assert sum(counted(lane).values()) == (CAP + 150) * size + 64
    assert len(counted(lane)) <= CAP + 52


def test_what_a_run_sent_before_it_had_a_name_does_not_count_again():
    lane = Lane().send_records(flood(CAP))
    for count in range(1, 31):
        lane.send(STEP[:count], run="real", producer="file")
    assert counted(lane)["other"] + counted(lane)["real"] == 30
    assert counted(lane)["other"] < REAL_FROM_SAMPLES


@pytest.mark.parametrize("size", [1, 32])
@pytest.mark.parametrize("silence", [3660, 2 * DAY])
def test_a_flood_does_not_evict_a_stalled_run(size, silence):
    lane = Lane().send(STEP, run="real").send_records(flood(CAP + 10, size), NOW + silence)
    assert counted(lane)["real"] == 64


def test_a_flood_gives_way_before_a_finished_run_does_and_deletes_none(caplog):
    lane = Lane().send([*STEP, {"event": "finish"}], run="done").send_records(flood(CAP - 1), NOW + 1)
    lane.send_records(flood(CAP + 30, prefix="again"), NOW + 4000)
    assert (counted(lane)["done"], counted(lane)["other"], lane.partition.cursor.evicted) == (64, 31, CAP - 1)
    assert "idle run 'job-0' is deleted" in caplog.text


def test_without_a_flood_the_oldest_finished_run_gives_way_at_a_new_runs_first_sample():
    lane = Lane()
    for n in range(CAP):
        lane.send([*STEP[:16], {"event": "finish"}], NOW + n, run=f"done-{n}")
    runs = counted(lane.send([{}], NOW + 4000, run="new"))
    assert (runs["new"], "done-0" in runs, len(runs)) == (1, False, CAP)


def one_sample_each(producers):
    return [record for n in range(producers) for record in records_of([{}], producer=f"p{n}")]


def test_the_logs_of_five_thousand_workers_count_once_however_often_they_are_sent():
    records = one_sample_each(5000)
    lane = Lane().send_records(records)
    lane.restart()
    state = lane.send_records(records).run_state()
    assert (state.samples, state.duplicates, state.capped) == (5000, 5000, {})
    assert [key.kind for key in lane.send([], NOW + 90 * DAY).state] == ["cursor"]


def test_producers_past_every_page_are_forgotten_oldest_first_and_that_shows(monkeypatch):
    for name, value in {"MAX_PRODUCERS": 2, "PRODUCER_PAGES": 1, "MAX_PRODUCERS_IN_PAGE": 3}.items():
        monkeypatch.setattr(limits, name, value)
    records = one_sample_each(7)
    lane = Lane().send_records(records).send_records(records[:2] + records[-3:])
    assert (lane.run_state().samples, lane.run_state().capped) == (7, {"producer": 2})
    assert lane.send_records([records[2]]).run_state().samples == 8


@pytest.mark.parametrize(
    ("cap", "limit", "rows"),
    [
        ("group", "MAX_GROUPS", [{"group": n} for n in range(9)]),
        ("heartbeat", "MAX_HEARTBEATS", [{"event": "heartbeat", "worker": f"w{n}"} for n in range(9)]),
    ],
)
def test_other_caps_show_too(cap, limit, rows, monkeypatch, caplog):
    monkeypatch.setattr(limits, limit, 8)
    assert not Lane().send(rows[:7]).run_state().capped
    assert list(Lane().send(rows).run_state().capped) == [cap]
    assert "run 'run' reached the cap" in caplog.text


def test_a_step_for_each_sample_is_counted_exactly_in_folds_of_bounded_size(monkeypatch):
    monkeypatch.setattr(folding, "_STEPS_PER_FOLD", 100)
    sizes, add = [], OpenSteps.add
    monkeypatch.setattr(OpenSteps, "add", lambda self, steps, now: sizes.append(len(steps)) or add(self, steps, now))
    lane = Lane(open_steps=1, options={"keeps_rows": True}).send([{"step": 5}])
    lane.send_records([records_of([{"step": n} for n in range(first, first + 50)])[0] for first in range(0, 400, 50)])
    assert lane.samples_by_step() == dict.fromkeys(range(400), 1) | {5: 2}
    assert sum(len(batch.ids) for batch in lane.partition.take_rows()) == 401
    assert (max(sizes), sum(key.kind == "segment" for key in lane.state)) == (100, 33)
    assert runs_of(lane.fresh_monitor()) == runs_of(lane.monitor)
