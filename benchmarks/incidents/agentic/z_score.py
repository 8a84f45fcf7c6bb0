"""The baseline: a z-score of each step's reward, missing rewards and errors against the steps before."""

import numpy as np

from rolloutwatch_core.aggregate.metrics import metrics_of
from rolloutwatch_core.schema.stop_classes import StopClasses

_WATCHED = {"error/ratio": "rollout_errors", "reward/missing/ratio": "reward_missing", "reward/mean": "reward_drop"}
_BASELINE_STEPS, _FEWEST_STEPS, _QUIET_STEPS = 30, 10, 30
_SIGMAS = 4
_LEAST_DEVIATION = 0.01


def alarms(view):
    """Each one's step and check. It keeps quiet for a while after each."""
    steps = [step for step in view.history["train"] if step.samples]
    metrics = [metrics_of(step.summary().total(), StopClasses()) for step in steps]
    values = np.array([[one.get(key, np.nan) for key in _WATCHED] for one in metrics]) * [1, 1, -1]
    found, quiet_until = [], _FEWEST_STEPS
    for place, step in enumerate(steps):
        if place >= quiet_until:
            before = values[max(place - _BASELINE_STEPS, 0) : place]
            scores = (values[place] - before.mean(0)) / np.maximum(before.std(0), _LEAST_DEVIATION)
            if checks := [check for check, score in zip(_WATCHED.values(), scores, strict=True) if score > _SIGMAS]:
                found.append((step.step, checks[0]))
                quiet_until = place + _QUIET_STEPS
    return found
