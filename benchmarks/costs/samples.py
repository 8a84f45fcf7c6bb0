"""The simulated samples that every contender gets."""

import random
from collections import Counter

STEP_SIZE = 512
_SOURCES = ("math", "code", "search", "swe")


def simulated(count, runs=1, step_size=STEP_SIZE):
    """Dealt to the runs in turn. Groups of 8, four sources, and twelve fields."""
    chance = random.Random(0)
    for n in range(count):
        run, place = n % runs, n // runs
        turns = min(round(chance.lognormvariate(2, 0.7)) + 1, 50)
        yield {
            "run": f"run-{run}",
            "step": place // step_size,
            "id": f"ro-{n}",
            "group": f"p{place // 8}",
            "source": _SOURCES[place // 8 % 4],
            "reward": float(chance.random() < 0.4),
            "stop_reason": "max_turns" if turns == 50 else "length" if chance.random() < 0.1 else "completed",
            "turns": turns,
            "prompt_tokens": chance.randint(200, 900),
            "response_tokens": turns * chance.randint(100, 500),
            "duration": round(turns * chance.uniform(1, 9), 3),
            "extras": {"format": float(chance.random() < 0.9), "judge": round(chance.random(), 3)},
        }


def two_counts(rows):
    """What the stream peers keep: samples by stop reason, and by number of turns, in each step of each run."""
    counts = Counter()
    for row in rows:
        counts[f"{row['run']}/{row['step']}/reason/{row['stop_reason']}"] += 1
        counts[f"{row['run']}/{row['step']}/turns/{row['turns']}"] += 1
    return counts
