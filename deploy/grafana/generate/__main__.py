"""Writes the dashboards into the chart, or into the folder given."""

import json
import sys
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import fleet, pipeline, run

CHART_FOLDER = Path(__file__).parents[3] / "helm/rolloutwatch/files/dashboards"


def write(folder: Path) -> None:
    for name, builder in {"fleet": fleet.build(), "run": run.build(), "pipeline": pipeline.build()}.items():
        model = json.loads(JSONEncoder().encode(builder.build()), object_hook=_in_plain_sight)
        for number, panel in enumerate(model["panels"], 1):
            panel["id"] = number
        (folder / f"{name}.json").write_text(json.dumps(model, indent=2, sort_keys=True) + "\n")


def _in_plain_sight(part: dict[str, Any]) -> dict[str, Any]:
    """The library tucks every link and annotation switch into a menu, and has no way to say otherwise."""
    return {key: value for key, value in part.items() if (key, value) != ("placement", "inControlsMenu")}


write(Path(sys.argv[1]) if sys.argv[1:] else CHART_FOLDER)
