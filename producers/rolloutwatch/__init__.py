"""Report rollouts from a training run. No call here blocks on I/O without a timeout, or raises into training."""

from rolloutwatch.client import emit, finish, flush, init, phase
from rolloutwatch.decorator import watched
from rolloutwatch.in_process import step_metrics
from rolloutwatch.messages import from_messages
from rolloutwatch.rollouts import Rollout, rollout

__version__ = "0.1.0"

__all__ = [
    "Rollout",
    "emit",
    "finish",
    "flush",
    "from_messages",
    "init",
    "phase",
    "rollout",
    "step_metrics",
    "watched",
]
