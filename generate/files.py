"""Which files are generated, whole or in part."""

import json
import re
from pathlib import Path

from generate import alerts, manual, settings
from generate.values_schema import values_schema

ROOT = Path(__file__).parents[1]

WHOLE = {
    "examples/rolloutwatch.toml": settings.reference,
    "helm/rolloutwatch/values.schema.json": lambda: json.dumps(values_schema(), indent=2) + "\n",
}
BLOCKS = {
    "helm/rolloutwatch/files/rules.yaml": {"names": alerts.names, "checks": alerts.rules},
    "deploy/prometheus/rules_test.yaml": {"checks": alerts.promtool_cases},
    "exporters/rolloutwatch_exporters/runbook.md": {"checks": manual.runbook_entries},
    "docs/checks.md": {"checks": manual.checks},
    "docs/configuration.md": settings.TABLES,
    "docs/curves.md": {"names": manual.curve_names},
    "docs/events.md": {"fields": manual.fields},
    "docs/metrics.md": {"metrics": manual.step_metrics},
    "docs/prometheus.md": {"metrics": manual.prometheus_metrics},
}
"""People write these files, except for what lies between a `begin generated: NAME` line and its `end generated`."""


def stale(root: Path = ROOT) -> dict[Path, str]:
    """The files that differ from what the source says, each with its right text."""
    texts = {root / name: make() for name, make in WHOLE.items()}
    for name, blocks in BLOCKS.items():
        text = (root / name).read_text(encoding="utf-8")
        for block, make in blocks.items():
            text = _with_block(text, block, make(), name)
        texts[root / name] = text
    return {path: text for path, text in texts.items() if not path.exists() or path.read_text("utf-8") != text}


def _with_block(text: str, block: str, content: str, file: str) -> str:
    found = re.search(rf"begin generated: {block}\b[^\n]*\n(.*?)^[^\n]*end generated", text, re.DOTALL | re.MULTILINE)
    if not found or "begin generated" in found[1]:
        raise ValueError(f"{file} needs a line with `begin generated: {block}`, and then one with `end generated`")
    return f"{text[: found.start(1)]}\n{content.rstrip()}\n\n{text[found.end(1) :]}"
