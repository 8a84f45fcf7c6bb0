"""A training loop that checkpoints and stops when its run breaks. Its rollouts are simulated."""

import random
import sys
import time

import rolloutwatch as rw

GRADER_BREAKS_AT = 5


def play(step: int) -> float | None:
    return None if step >= GRADER_BREAKS_AT else float(random.random() < 0.5)


rw.init(run="simulated-loop", attempt=time.time_ns())
for step in range(100):
    for number in range(32):
        with rw.rollout(step=step, group=number // 8) as rollout:
            rollout.reward = play(step)
    try:
        rw.check(raise_on_critical=True, timeout=10)
    except rw.CriticalFinding as broken:
        print(f"A real trainer would save a checkpoint here, before it trains on step {step}.")
        rw.finish()
        sys.exit(f"Stopped: {broken}")
    print(f"Trained on step {step}.")
