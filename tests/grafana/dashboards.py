"""The committed dashboards."""

import json

from tests.support import ROOT

FOLDER = ROOT / "deploy/grafana/dashboards"
DASHBOARDS = {name: json.loads((FOLDER / f"{name}.json").read_text()) for name in ("fleet", "run", "pipeline")}
PANELS = {
    (name, panel["title"]): panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
