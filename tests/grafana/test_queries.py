"""Every query, on a real Prometheus that scraped two exporter replicas, and a third until it died."""

import json
import uuid

import pytest

from tests.grafana import expected
from tests.grafana.dashboards import DASHBOARDS, PANELS
from tests.grafana.scenario import RUN, TWIN, played
from tests.grafana.transformer import transformer
from tests.grafana.viewer import NO_DATA, Viewer
from tests.services.web import get

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scene(tmp_path_factory, broker):
    with played(tmp_path_factory.mktemp("dashboards"), broker.address, f"t{uuid.uuid4().hex[:10]}") as running:
        yield running


@pytest.fixture(scope="module")
def answers(scene):
    address = next(address for address, is_alive in scene.exporters.items() if is_alive)
    blind = {run["run"]: run["blind"] for run in json.loads(get(f"http://{address}/api/runs"))["runs"]}
    assert "tool_errors" in blind[TWIN]
    return {
        "fleet": expected.fleet_panels(scene, blind),
        "run": expected.run_panels(scene, blind),
        "pipeline": expected.pipeline_panels(scene),
    }


@pytest.fixture(scope="module")
def viewer(scene):
    with transformer() as transform:
        yield lambda run=RUN, split="train": Viewer(scene.prometheus, transform, scene.at, run=run, split=split)


@pytest.mark.parametrize(("dashboard", "title"), PANELS)
def test_a_panel_shows_the_right_values(viewer, answers, dashboard, title):
    shown = viewer().show(PANELS[dashboard, title])
    if title == "Blind checks" and dashboard == "run":  # Its rows come in no order.
        shown.sort(key=lambda row: row["check"])
    assert shown == answers[dashboard][title]


def test_charts_by_step_reach_back_past_what_is_exported(viewer):
    exported = viewer().query("count by (step) (rolloutwatch_step_samples{run=`${run:raw}`, split='train'})")
    charted = viewer().show(PANELS["run", "Rollouts by step"])

    assert sorted((int(labels["step"]), replicas) for labels, replicas in exported) == [(n, 2) for n in range(25, 45)]
    assert [row["step"] for row in charted] == list(range(45))


@pytest.mark.parametrize("title", ["Errors by tool and step, %", "Use of tools by step, %", "Signals by step"])
def test_a_run_without_tools_or_signals_is_said_to_have_no_data_on_them(viewer, title):
    assert viewer(TWIN).show(PANELS["run", title]) == NO_DATA


def test_every_chart_by_step_says_no_data_for_a_run_without_rollouts(viewer):
    charts = [panel for panel in PANELS.values() if panel["type"] == "trend"]
    assert {viewer("done").show(panel) for panel in charts} == {NO_DATA}


def test_the_variables_offer_every_run_and_the_chosen_runs_splits(viewer):
    _, run, split = DASHBOARDS["run"]["templating"]["list"]
    _, fleet_split = DASHBOARDS["fleet"]["templating"]["list"]

    assert viewer().choices(run) == ["done", TWIN, RUN]
    assert viewer().choices(split) == viewer().choices(fleet_split) == ["train", "val"]
    assert viewer("done").choices(split) == []
    assert viewer(split="val").show(PANELS["run", "Rollouts by step"]) == [
        {"step": 0, "rollouts": 64},
        {"step": 1, "rollouts": 8},
    ]


def test_a_broken_run_lists_its_finding_and_has_no_reward_rather_than_zero(viewer):
    assert viewer(TWIN).show(PANELS["run", "Active findings"]) == [
        {"severity": "critical", "check": "reward_missing", "split": "train", "since step": 15}
    ]
    assert [row["step"] for row in viewer(TWIN).show(PANELS["run", "Reward by step"])] == list(range(15))


def test_the_first_column_of_the_fleets_tables_is_the_run_that_their_links_use(viewer):
    for title in "Runs", "Active findings":
        assert {next(iter(row)) for row in viewer().show(PANELS["fleet", title])} == {"run"}


def test_each_dashboard_is_annotated_with_its_own_alerts(viewer):
    def marked(dashboard, run=RUN):
        [annotation] = DASHBOARDS[dashboard]["annotations"]["list"]
        return {labels["alertname"] for labels, _ in viewer(run).query(annotation["expr"])}

    of_samples = {"RolloutwatchSamplesLost", "RolloutwatchSamplesRejected", "RolloutwatchCapReached"}
    of_records = {"RolloutwatchRecordsRejected", "RolloutwatchRecordsExpired", "RolloutwatchTopicRecreated"}
    assert marked("run") == set()
    assert marked("run", TWIN) == {"RolloutRewardMissing", *of_samples}
    assert marked("fleet") == {"RolloutRewardMissing"}
    assert marked("pipeline") == of_samples | of_records
