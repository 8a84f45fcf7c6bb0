"""Real healthy training curves from the reference folder, as one reward and the trainer's signals for each step."""

import csv
import gzip
import json

CURVES = {
    "babyai-dapo.csv.gz": "critic_score_mean",
    "babyai-prefix-grpo-raw.csv.gz": "critic_score_mean",
    "alfworld-replay-grpo.csv.gz": "critic_score_mean",
    "alfworld-prefix-grpo.csv.gz": "critic_score_mean",
    "tinker-arithmetic/metrics.jsonl": "env/all/reward/total",
    "unsloth/checkpoint-250/trainer_state.json": "reward",
}
"""Each with its column of rewards."""


def entries_of(folder, name):
    path, entries = folder / name, []
    if name.endswith(".gz"):
        with gzip.open(path, "rt") as file:
            rows = [{key: float(text) for key, text in row.items() if _is_number(text)} for row in csv.DictReader(file)]
    elif name.endswith(".jsonl"):
        rows = [json.loads(line) for line in path.read_text().splitlines()]
    else:
        rows = json.loads(path.read_text())["log_history"]
    for step, row in enumerate(row for row in rows if CURVES[name] in row):
        values = {key.replace("actor_", "actor/"): one for key, one in row.items() if isinstance(one, int | float)}
        entries += [{"step": step, "reward": row[CURVES[name]]}, {"event": "signals", "step": step, "values": values}]
    return entries


def _is_number(text):
    try:
        float(text)
    except ValueError:
        return False
    return True
