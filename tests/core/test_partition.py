import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutwatch_core.config import DAY
from rolloutwatch_core.formats import batch
from rolloutwatch_core.formats.batch import encode_batch
from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.sample import parse_sample
from rolloutwatch_core.state.partition import Record
from rolloutwatch_core.state.sequences import Sequences
from tests.core.folding import NOW, Lane, records_of
from tests.support import runs_of


def numbered(count):
    """A record for each of `count` steps, from one producer."""
    batcher, records = Batcher("p"), []
    for step in range(count):
        batcher.add(parse_sample({"step": step}), "run")
        records += map(encode_batch, batcher.take_all())
    return records


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 8))))
def test_sequence_ranges_behave_as_a_set(claims):
    sequences, seen = Sequences(), set()
    for start, size in claims:
        wanted = set(range(start, start + size))
        assert [n for part in sequences.claim("p", start, start + size) for n in part] == sorted(wanted - seen)
        seen |= wanted


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30))
def test_duplicated_and_reordered_batches_count_once_across_restarts(order):
    records, lane = numbered(10), Lane()
    for index in order:
        lane.send_records([records[index]]).restart()
    assert lane.samples_by_step() == dict.fromkeys(sorted(order), 1)
    assert lane.run_state().duplicates == len(order) - len(set(order))


def test_a_batch_that_overlaps_an_earlier_one_adds_only_its_new_samples():
    rows = [{"step": n, "extras": {f"x{n}": n}} for n in range(5)]
    lane = Lane().send(rows[:2], producer="file").send(rows, producer="file")
    assert [(s["metrics"]["samples"], s["metrics"][f"extra/x{s['step']}/max"]) for s in lane.run()["steps"]] == [
        (1, n) for n in range(5)
    ]


def test_a_redone_step_replaces_the_earlier_attempts_and_totals_count_both():
    earlier = [{"attempt": "z", "step": step, "time": 100 + step} for step in range(5) for _ in range(3)]
    later = [{"attempt": "a", "step": step, "time": 200 + step} for step in (2, 3)]
    lane = Lane().send(later).send(earlier)
    assert lane.samples_by_step() == {0: 3, 1: 3, 2: 1, 3: 1, 4: 3}
    assert [step.step for step in lane.monitor.view("run").timelines["train"]] == [0, 1, 2, 3]
    assert lane.run_state().samples == 17


def test_the_least_recently_touched_steps_close_and_a_late_sample_still_counts():
    lane = Lane(open_steps=2, close_grace_seconds=0)
    for step in range(5):
        lane.send([{"step": step, "group": "g", "reward": 1}] * 2, NOW + step)
    assert len(lane.steps) == 3
    lane.restart()
    lane.send([{"step": 0, "group": "g", "reward": 0}] * 2, NOW + 9)
    assert lane.samples_by_step() == {0: 4, 1: 2, 2: 2, 3: 2, 4: 2}
    assert runs_of(lane.fresh_monitor()) == runs_of(lane.monitor)


@pytest.mark.parametrize("closes_again", [False, True])
def test_siblings_on_both_sides_of_a_closing_give_no_group_figure(closes_again):
    def half(reward, source="split"):
        return [{"source": source, "group": n // 4, "reward": reward} for n in range(32)]

    lane = Lane().send(half(0) + half(0, "whole") + half(1, "whole")).send([], NOW + DAY).send(half(1), NOW + DAY)
    [step] = lane.send([], NOW + (2 if closes_again else 1) * DAY).run()["steps"]
    assert {key: value for key, value in step["sources"]["split"].items() if "group" in key} == {
        "invalid/group/count": 64
    }
    assert [step["metrics"][key] for key in ("samples", "group/count", "group/zero_variance/count")] == [128, 8, 0]


def test_a_late_sample_without_a_group_leaves_the_group_figures():
    lane = Lane().send([{"group": 1, "reward": 1}] * 2).send([], NOW + DAY).send([{"reward": 0}], NOW + DAY)
    assert lane.run()["steps"][0]["metrics"]["group/zero_variance/count"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_numbered_json_records_count_once_in_any_order(seed):
    kinds = [{"reward": 1}] * 7 + [{"event": "start"}, {"step": -1}, {"run": "neighbour"}]
    rows = [kinds[n % 10] | {"producer": name, "sequence": n} for name in ("go-1", 2) for n in range(1500)]
    sent, lane = random.Random(seed).sample(rows * 2, 6000), Lane()
    for start in range(0, 6000, 1000):
        lane.send_json(sent[start : start + 1000]).restart()
    state, [step] = lane.send_json(rows).run_state(), lane.monitor.view("run").steps
    assert (state.samples, state.duplicates, state.rejected, step.started) == (2100, 4200, 300, 300)
    assert (lane.run_state("neighbour").samples, state.capped) == (300, {})


@pytest.mark.parametrize("half", [{"producer": "p"}, {"sequence": 1}, {"producer": "p", "sequence": "ACGT"}])
def test_a_record_with_half_an_origin_counts_each_time(half):
    assert Lane().send_json([{"reward": 1, **half}] * 2).run_state().samples == 2


def test_a_producer_with_too_many_gaps_is_capped_and_costs_no_other_its_memory():
    lane = Lane(options={"max_record_bytes": 20_000}).send([{}], producer="steady")
    lane.send_json([{"reward": 1, "producer": "p", "sequence": 2 * n} for n in range(5000)]).restart()
    state = lane.send([{}], producer="steady").run_state()
    assert (state.samples, state.duplicates, list(state.capped)) == (5001, 1, ["producer"])


def test_groups_stay_whole_when_two_workers_logs_are_sent_one_after_the_other():
    log = [{"step": step, "group": "g", "reward": 1} for step in range(100)]
    lane = Lane().send(log).send(log, NOW + 2).send([], NOW + 60)
    assert len(lane.steps) == 100 - 32
    assert [step["metrics"]["group/count"] for step in lane.run()["steps"]] == [1] * 100


def test_an_idle_run_closes_its_steps_and_in_the_end_is_deleted():
    lane = Lane().send([{"step": 1}], producer="p").send([], NOW + DAY)
    assert (len(lane.steps), lane.samples_by_step()) == (1, {1: 1})
    lane.send([], NOW + 90 * DAY)
    assert [key.kind for key in lane.state] == ["cursor"]
    assert not lane.monitor.views()

    lane.send([{"step": 2}], NOW + 91 * DAY, producer="p")
    assert lane.samples_by_step() == {2: 1}
    assert runs_of(lane.fresh_monitor()) == runs_of(lane.monitor)


def test_an_open_segment_never_replaces_its_closed_version():
    lane = Lane().send([{}])
    stale = list(lane.state.items())
    lane.send([{}], NOW + 1).send([], NOW + 2 * DAY)
    lane.monitor.apply("0", [pair for pair in stale if pair[0].kind == "segment"])
    assert lane.samples_by_step() == {0: 2}


def test_the_window_goes_by_event_time_and_a_wrong_clock_cannot_hold_it_open():
    ages = {"recent": 100, "old": 400, "future": -7200}
    state = Lane().send([{"stop_reason": name, "time": NOW - age} for name, age in ages.items()]).run_state()
    assert state.recent("train", NOW).stop_reasons == {"recent": 1, "future": 1}
    assert state.recent("train", NOW + 250).stop_reasons == {"future": 1}
    assert state.recent("train", NOW + 320).samples == 0
    assert state.totals["train"].samples == 3


def test_only_a_later_sample_reopens_a_finished_run():
    lane = Lane().send([{"time": NOW + 7200}]).send([{"event": "finish", "time": NOW + 1}], NOW + 1)
    assert lane.run_state().finished
    assert lane.send([{"time": NOW - 5}], NOW + 2).run_state().finished
    assert not lane.send([{"time": NOW + 3}], NOW + 3).run_state().finished


def test_json_records_name_their_run_by_field_or_key_and_carry_events():
    rows = [
        {"reward": 1},
        {"run": "named"},
        {"event": "start", "step": 4, "count": 3},
        {"event": "heartbeat", "worker": "w", "running": 2, "oldest": [{"id": 7, "age": 30}]},
        {"event": "phase", "name": "checkpoint", "timeout": 60},
    ]
    lane = Lane().send_json(rows, key=b"keyed")
    view = lane.monitor.view("keyed")
    assert [(step.step, step.samples, step.started) for step in view.steps] == [(0, 1, 0), (4, 0, 3)]
    assert [pulse.heartbeat.oldest[0].id for pulse in view.state.live_pulses(NOW)] == ["7"]
    assert not view.state.live_pulses(NOW + 60)
    assert view.state.phases[0].phase.name == "checkpoint"
    assert lane.run_state("named").samples == 1


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        ("stop_reason", lambda n: {"stop_reason": f"r{n}"}),
        ("error_type", lambda n: {"error": f"E{n}: x"}),
        ("source", lambda n: {"source": f"s{n}"}),
        ("split", lambda n: {"split": f"s{n}"}),
        ("extra", lambda n: {"extras": {f"x{n}": 1}}),
        ("worker", lambda n: {"worker": f"w{n}"}),
        ("cause", lambda n: {"reward_status": f"c{n}"}),
        ("attempt", lambda n: {"attempt": f"a{n}"}),
    ],
)
def test_names_past_their_cap_count_under_other(kind, row):
    cap, lane = limits.MAX_NAMES[kind], Lane()
    lane.send(map(row, range(cap))).restart()
    lane.send(map(row, range(cap - 1, cap + 2000))).send([row(cap + 1)], run="neighbour")

    def names(run):
        view = lane.monitor.view(run)
        total = sum((step.summary() for step in view.steps[1:]), view.steps[0].summary())
        whole = total.total()
        return {
            "source": {name: part.samples for name, part in total.sources.items()},
            "split": {name: totals.samples for name, totals in view.state.totals.items()},
            "extra": {name: stats.count for name, stats in whole.extras.items()},
            "worker": {name: counts.samples for name, counts in total.workers.items()},
            "attempt": view.state.attempts,
        }.get(kind) or whole.count_by(lambda outcome: getattr(outcome, kind))

    assert len(names("run")) == cap + 1
    assert kind == "attempt" or names("run")["other"] == 2000
    assert lane.run_state().samples == cap + 2001
    assert "other" not in names("neighbour")
    assert (lane.run_state().capped, lane.run_state("neighbour").capped) == ({kind: 2000}, {})


def test_the_heartbeats_of_two_workers_in_one_file_are_both_kept():
    beats = [{"event": "heartbeat", "worker": name, "running": count} for name, count in (("a", 2), ("b", 3), ("a", 4))]
    pulses = Lane().send(beats, producer="file").run_state().live_pulses(NOW)
    assert {pulse.heartbeat.worker: pulse.heartbeat.running for pulse in pulses} == {"a": 4, "b": 3}


def test_sources_that_reuse_group_ids_keep_their_groups_apart():
    rows = [{"source": name, "group": n // 4, "reward": name == "a"} for name in "ab" for n in range(12)]
    for lane in Lane().send(rows), Lane().send(rows).send([], NOW + DAY):
        [step] = lane.run()["steps"]
        flat = [metrics["group/zero_variance/count"] for metrics in (step["metrics"], *step["sources"].values())]
        assert flat == [6, 3, 3]


def test_a_released_step_meets_its_late_siblings():
    lane = Lane().send([{"step": step, "group": 0, "reward": 1} for step in range(3)])
    lane.partition.release_steps(keep=1)
    lane.send([{"step": 0, "group": 0, "reward": 0}])
    assert lane.run()["steps"][0]["metrics"]["group/reward_std"] == 0.5


def test_batches_that_were_too_new_are_counted_after_an_upgrade(monkeypatch):
    first, second, third = numbered(3)
    [loose] = records_of([{"step": 9}])
    newer = [record[:2] + b"\x02" + record[3:] for record in (first, third)]
    values = [second, newer[0], loose, newer[1], loose]
    lane = Lane().send_records(values)
    assert (lane.samples_by_step(), lane.partition.replayable()) == ({1: 1, 9: 2}, None)

    decode = batch.decode_batch
    monkeypatch.setattr(batch, "VERSION", 2)
    monkeypatch.setattr(batch, "decode_batch", lambda record: decode(record[:2] + b"\x01" + record[3:]))
    records = [Record(offset, NOW, None, value) for offset, value in enumerate(values)]
    for wanted, position in ((1, 4), 3), ((3, 4), 5):
        lane.restart()
        assert lane.partition.replayable() == wanted
        lane.partition.replay(records[:position], position)
        lane.commit()
    assert (lane.samples_by_step(), lane.run_state().duplicates) == ({0: 1, 1: 1, 2: 1, 9: 2}, 0)
    assert (lane.partition.replayable(), lane.partition.cursor.offset) == (None, 5)
