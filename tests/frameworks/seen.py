"""Reads what a framework saw, and what we made of it."""

import json


def seen_by_framework(result):
    """The JSON that a driving script printed on lines starting with SEEN."""
    return [json.loads(line.removeprefix("SEEN")) for line in result.stdout.splitlines() if line.startswith("SEEN")]


def metrics_by_step(run):
    return {(step["step"], step["split"]): step["metrics"] for step in run["steps"]}


def finding(run, check):
    [found] = [each for each in run["findings"] if each["check"] == check]
    return found
