import itertools
import math
import time
from types import SimpleNamespace

import msgspec
import pytest

from rolloutwatch_core.config import DAY, Config, ExportConfig
from rolloutwatch_core.formats.compression import compress
from rolloutwatch_core.query.feed_status import FeedStatus
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.state.records import decode_value, encode_value
from rolloutwatch_exporters.prometheus import step_values, values
from rolloutwatch_exporters.prometheus.collector import MonitorCollector
from tests.core.folding import NOW, Lane
from tests.deployment import Scrape
from tests.pipeline.producing import simulated
from tests.services.install import program
from tests.support import run_program


def lane_with(rows, **export):
    lane = Lane(Monitor(Config(export=ExportConfig(**export)))).send(rows)
    lane.monitor.status = FeedStatus(ready=True)
    return lane


def scrape(lane, now=NOW):
    return Scrape(MonitorCollector(lane.monitor, lambda: now).scrape().decode())


def test_the_headline_series_have_the_right_values():
    rows = [
        {"step": 3, "reward": 1, "stop_reason": "done", "turns": 2, "time": NOW - 1000},
        {"step": 3, "reward": 0, "stop_reason": "done", "turns": 4},
        {"step": 3, "stop_reason": "max_turns", "turns": 10, "error": "OSError: x"},
        {"step": 4, "reward": 1, "split": "val"},
    ]
    found, train = scrape(lane_with(rows)), {"run": "run", "split": "train"}
    assert found.by("split", "samples_total") == {"train": 3, "val": 1}
    assert found.by("split", "rewards_missing_total") == {"train": 1, "val": 0}
    assert found.by("reason", "stop_reasons_total", **train) == {"done": 2, "max_turns": 1}
    assert found.by("reason", "window_stop_reasons", **train) == {"done": 1, "max_turns": 1}
    assert found.by("reason", "step_stop_reasons", step="3", **train) == {"done": 2, "max_turns": 1}
    assert found.by("percentile", "step_turns", step="3", **train) == {
        "p50": 4,
        "p90": 8.8,
        "p95": 9.399999999999999,
        "p99": 9.879999999999999,
    }
    assert found.by("type", "error_types_total") == {"OSError": 1}
    buckets = found.by("le", "turns_bucket", **train)
    assert [buckets[bound] for bound in ("1.0", "2.0", "5.0", "12.0", "+Inf")] == [0, 1, 2, 3, 3]
    assert found.sum("turns_sum", **train) == 16


def test_a_finding_is_exported_and_outlives_its_finished_run_by_fifteen_minutes():
    lane = lane_with([*simulated("run", range(2), broken_from=0), {"event": "finish"}])
    [finding] = scrape(lane, NOW + 899).series("finding")
    assert finding.labels == {
        "run": "run",
        "split": "train",
        "check": "reward_missing",
        "severity": "critical",
        "source": "",
    }
    assert not [sample for sample in scrape(lane, NOW + 901).samples if "run" in sample.labels]


def test_a_long_idle_run_leaves():
    lane = lane_with([{"reward": 1}])
    assert (scrape(lane, NOW + DAY).sum("samples_total"), scrape(lane, NOW + DAY + 1).sum("samples_total")) == (1, 0)


def test_only_the_last_steps_are_labelled_and_that_can_be_turned_off():
    rows = [{"step": step, "reward": 1} for step in range(50)]
    assert list(scrape(lane_with(rows)).by("step", "step_samples")) == [str(step) for step in range(30, 50)]
    without = scrape(lane_with(rows, recent_steps=0))
    assert not [sample for sample in without.samples if "step" in sample.labels]
    assert without.sum("latest_step") == 49


def test_no_counter_is_exported_before_the_feed_has_caught_up():
    lane = lane_with([{"reward": 1}])
    lane.monitor.status = FeedStatus(ready=False)
    names = {sample.name for sample in scrape(lane).samples if sample.name.startswith("rolloutwatch_")}
    assert names == {"rolloutwatch_ready", "rolloutwatch_feed_up"}


def test_a_counter_holds_its_value_when_a_file_is_rewritten_with_less():
    lane = lane_with([{"reward": 1}] * 5)
    collector, seen = MonitorCollector(lane.monitor, lambda: NOW), []
    for count in 5, 2, 7:
        lane.monitor.apply("0", [], replace=True)
        Lane(lane.monitor).send([{"reward": 1}] * count)
        seen.append(Scrape(collector.scrape().decode()).sum("samples_total"))
    assert seen == [5, 5, 7]


def test_each_scrape_shows_what_has_changed_since_the_last():
    lane = lane_with([{"step": 1, "reward": 1}], recent_steps=2)
    collector = MonitorCollector(lane.monitor, lambda: NOW)
    for step, expected in (1, {"1": 2}), (2, {"1": 2, "2": 1}), (3, {"2": 1, "3": 1}):
        collector.scrape()
        lane.send([{"step": step, "reward": 1}])
        assert Scrape(collector.scrape().decode()).by("step", "step_samples") == expected


def test_a_scrape_out_of_time_gives_the_last_series_and_a_new_step_comes_before_a_flood(monkeypatch):
    ticks, clock = itertools.count(), [NOW]
    monkeypatch.setattr(time, "thread_time", lambda: 0.15 * next(ticks))  # So each scrape writes one run.
    lane = lane_with([*simulated("quiet", range(3)), *simulated("other", [0])])
    collector = MonitorCollector(lane.monitor, lambda: clock[0])

    def scraped():
        return Scrape(collector.scrape().decode())

    first, second = scraped(), scraped()
    assert (first.sum("ready"), first.series("samples_total")) == (0, [])
    assert (second.sum("ready"), second.by("run", "samples_total")) == (1, {"quiet": 96, "other": 32})
    lane.send([*({"run": f"job-{n}"} for n in range(50)), *simulated("quiet", [3], broken_from=3)])
    assert scraped().by("run", "finding") == {"quiet": 1}
    clock[0] += 61
    assert scraped().sum("runs_outdated") == 51
    assert [scraped() for _ in range(52)][-1].sum("samples_total") == 128 + 32 + 50


def test_odd_names_stay_text_and_promtool_accepts_the_scrape():
    odd = 'a"} 1\n# é\\ {x}'
    rows = [
        row | {"run": odd, "source": odd, "rollout_stop_reason": odd, "duration": 1}
        for row in simulated("", [0, 1], broken_from=1)
    ]
    text = MonitorCollector(lane_with(rows).monitor, lambda: NOW).scrape().decode()
    assert Scrape(text).by("reason", "stop_reasons_total", run=odd) == {odd: 64}
    checked = run_program(program("promtool"), "check", "metrics", input=text)
    assert checked.returncode == 0, checked.stderr


def test_a_run_is_not_called_stalled_while_the_stream_app_is_what_has_stopped():
    lane = lane_with(simulated("run", range(5)))
    lane.monitor.status = FeedStatus(ready=True, end_offsets={"0": 1})
    assert scrape(lane, NOW + 3600).by("check", "finding") == {}
    lane.send([], NOW + 3590)
    assert scrape(lane, NOW + 3600).by("check", "finding") == {"stalled": 1}


def test_tools_timings_and_signals_are_exported_and_bounded_by_step():
    tools = {f"t{n}": {"calls": n + 1, "errors": 1, "seconds": 2} for n in range(100)}
    rows = [
        {"step": step, "group": 0, "reward": n, "duration": 1 + 2 * n, "tools": tools, "timings": {"grade": n}}
        for step in (1, 2)
        for n in (0, 1)
    ]
    signals = {f"actor/{n}": n for n in range(100)} | {"kl": math.nan, "grad_norm": math.inf}
    found = scrape(lane_with([*rows, {"event": "signals", "step": 1, "values": signals}]))
    assert found.by("tool", "step_tool_error_ratio", step="2") == {f"t{n}": 1 / (n + 1) for n in range(68, 100)}
    assert found.by("tool", "latest_tool_calls") == {f"t{n}": 2 * (n + 1) for n in range(100)}
    names = "latest_timing_mean_seconds", "latest_group_reward_std", "latest_idle_ratio"
    assert [found.sum(name) for name in names] == pytest.approx([0.5, 0.5, 1 / 3])
    by_step, latest = found.by("signal", "step_signal", step="1"), found.by("signal", "latest_signal")
    assert (len(by_step), len(latest), latest["grad_norm"], math.isnan(by_step["kl"])) == (32, 102, math.inf, True)


def test_a_cap_that_is_reached_shows():
    found = scrape(lane_with([{"stop_reason": f"r{n}"} for n in range(130)]))
    assert found.by("cap", "capped_total", run="run") == {"stop_reason": 2}


@pytest.mark.parametrize("packed", [b"noise", compress(b"\x93\x01\x02\x03"), compress(b"\x90")])
def test_a_damaged_summary_keeps_its_counts_and_breaks_no_scrape(packed):
    lane = lane_with(simulated("run", range(4), broken_from=3))
    segments = {key: decode_value("segment", value) for key, value in lane.state.items() if key.kind == "segment"}
    [(key, segment)] = [pair for pair in segments.items() if pair[1].key.step == 1]
    lane.monitor.apply("0", [(key, encode_value(msgspec.structs.replace(segment, packed=packed)))])
    found = scrape(lane)
    assert found.by("step", "step_samples") == dict.fromkeys("0123", 32)
    assert (found.by("check", "finding"), found.series("run_export_failed")) == ({"reward_missing": 1}, [])
    assert lane.run()["steps"][1]["metrics"]["invalid/summary/count"] == 32


def test_a_run_whose_steps_cannot_be_shown_hides_neither_its_alert_nor_its_neighbour(monkeypatch, caplog):
    series = step_values.step_series
    monkeypatch.setattr(step_values, "step_series", lambda run, *rest: series(run, *rest) if run == "well" else 1 / 0)
    lane = lane_with([*simulated("ill", range(2), broken_from=0), *simulated("well", [0])])
    collector = MonitorCollector(lane.monitor, lambda: NOW)
    collector.scrape()
    found = Scrape(collector.scrape().decode())
    assert [found.by("run", name) for name in ("step_samples", "finding", "run_export_failed")] == [
        {"well": 32},
        {"ill": 1},
        {"ill": 1},
    ]
    assert caplog.text.count("ZeroDivisionError") == 1


def test_a_dead_feed_and_a_troubled_store_show():
    lane = lane_with([{}])
    names = "feed_up", "store_up", "runs_catching_up", "files_waiting"
    assert [scrape(lane).sum(name) for name in names] == [1, 1, 0, 0]
    lane.monitor.status = FeedStatus(ready=True, problem="it died", files_waiting=7)
    lane.monitor.problem, lane.monitor.runs_catching_up = "the disk is full", 3
    assert [scrape(lane).sum(name) for name in names] == [0, 0, 3, 7]


def test_an_incident_shows_once_and_a_notice_not_at_all():
    failed = {"error": "OSError: no sandbox", "response_tokens": 0}
    rows = [row | failed if row["step"] >= 8 else row for row in simulated("run", range(11), 64, broken_from=8)]
    lane = lane_with(rows)
    findings = lane.run()["findings"]
    assert len(findings) > len({finding["incident"] for finding in findings}) == 1
    assert scrape(lane).by("check", "finding") == {"rollout_errors": 1}

    diagnosis = lane.monitor.reports(NOW)[0].diagnosis
    notices = [msgspec.structs.replace(finding, severity="info") for finding in diagnosis.findings]
    series = values.finding_series("run", SimpleNamespace(findings=notices, blind=()))
    assert list(series) == []
