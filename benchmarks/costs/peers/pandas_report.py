"""What a researcher would write to look at verl's dumps. Usage: pandas_report.py FOLDER"""

import sys
from pathlib import Path

import pandas as pd

frame = pd.concat(pd.read_json(path, lines=True) for path in Path(sys.argv[1]).glob("*.jsonl"))
steps = frame.groupby("step").agg(samples=("score", "size"), scored=("score", "count"), mean=("score", "mean"))
groups = frame.groupby(["step", "uid"])["score"].agg(["min", "max"])
steps["flat"] = (groups["min"] == groups["max"]).groupby("step").sum()
print(steps.to_json(orient="index", double_precision=15))
