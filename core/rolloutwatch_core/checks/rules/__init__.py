"""Each check's rule. `stalled` and `hung` go by the clock; the rest judge steps."""

from typing import Any

from rolloutwatch_core.checks.rule import Rule
from rolloutwatch_core.checks.rules.failures import EmptyResponses, RewardMissing, RolloutErrors

RULES: tuple[type[Rule[Any]], ...] = (
    RolloutErrors,
    RewardMissing,
    EmptyResponses,
)
"""Causes come before what they may explain."""
