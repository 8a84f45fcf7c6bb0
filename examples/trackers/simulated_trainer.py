"""Stands in for a trainer. Its rollouts are simulated, and step 1 finishes last, as in asynchronous training."""

import time

import rolloutwatch as rw

STEPS = 5
ROLLOUTS = 10
LATE_STEP = 1
LATE_SECONDS = 10


def train() -> None:
    """Step n has a mean reward of n / 10."""
    for step in range(STEPS):
        rollouts = [rw.rollout(step=step, reward=number < step, turns=3).start() for number in range(ROLLOUTS)]
        if step == LATE_STEP:
            straggler = rollouts.pop(0)
        for rollout in rollouts:
            rollout.end()
    time.sleep(LATE_SECONDS)
    straggler.end()
