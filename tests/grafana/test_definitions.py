import json
import re
import sys

import pytest
from jsonschema import Draft7Validator

from tests.alerts.rule_file import CATALOGUED, metrics_named
from tests.grafana.dashboards import DASHBOARDS, FOLDER, PANELS
from tests.support import ROOT, run_program

each_dashboard = pytest.mark.parametrize("name", DASHBOARDS)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the Grafana Foundation SDK needs Python 3.11")
def test_the_committed_dashboards_are_what_the_code_makes(tmp_path):
    result = run_program(sys.executable, "-m", "deploy.grafana.generate", tmp_path, cwd=ROOT)

    assert result.returncode == 0, result.stderr
    for folder in FOLDER, ROOT / "helm/rolloutwatch/files/dashboards":
        committed = {path.name: path.read_text() for path in folder.iterdir()}
        assert committed == {path.name: path.read_text() for path in tmp_path.iterdir()}, "run `make dashboards`"


@each_dashboard
def test_a_dashboard_with_its_panels_and_queries_passes_grafanas_schemas(shared, name):
    def errors(value, schema, definition):
        definitions = json.loads((shared / f"schemas/grafana/{schema}.jsonschema.json").read_text())["definitions"]
        validator = Draft7Validator({"$ref": f"#/definitions/{definition}", "definitions": definitions})
        return [f"{definition} {error.json_path}: {error.message[:300]}" for error in validator.iter_errors(value)]

    found = errors(DASHBOARDS[name], "dashboard", "Dashboard")
    for panel in (panel for (owner, _), panel in PANELS.items() if owner == name):
        found += errors(panel["options"], panel["type"], "Options")
        if custom := panel.get("fieldConfig", {}).get("defaults", {}).get("custom"):
            found += errors(custom, panel["type"], "FieldConfig")
        for target in panel["targets"]:
            found += errors(target, "prometheus", "Dataquery")
    assert found == []


@each_dashboard
def test_a_dashboard_names_only_exported_metrics_and_its_own_variables(name):
    text = json.dumps(DASHBOARDS[name]).replace("\\n", " ")
    assert metrics_named(text) <= CATALOGUED
    used = {variable for variable in re.findall(r"\$\{?(\w+)", text) if not variable.startswith("__")}
    assert used == {variable["name"] for variable in DASHBOARDS[name]["templating"]["list"]}


@each_dashboard
def test_panels_have_their_own_titles_and_places_on_the_grid(name):
    panels = DASHBOARDS[name]["panels"]
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in panels)
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(set(cells)) == len(cells) == 24 * (1 + max(y for _, y in cells))
    assert len({panel["title"] for panel in panels}) == len(panels)


def test_links_lead_to_the_page_or_the_run_dashboard_and_encode_names():
    urls = {url for board in DASHBOARDS.values() for url in re.findall(r'"url": "(.*?)"', json.dumps(board))}
    assert {re.split("[#?]", url)[0] for url in urls} == {"http://127.0.0.1:9847/", f"/d/{DASHBOARDS['run']['uid']}"}
    for variable in re.findall(r"\$\{(.*?)\}", " ".join(urls)):
        assert variable.endswith((":percentencode", ":queryparam", ".numeric", "__url_time_range"))
