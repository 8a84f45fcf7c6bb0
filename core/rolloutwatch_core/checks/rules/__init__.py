"""Each check's rule. `stalled` and `hung` go by the clock; the rest judge steps."""

from typing import Any

from rolloutwatch_core.checks.rule import Rule
from rolloutwatch_core.checks.rules import collapse, extras, failures, signal, staleness, stops, success, tools

RULES: tuple[type[Rule[Any]], ...] = (
    failures.RolloutErrors,
    failures.RewardMissing,
    failures.EmptyResponses,
    signal.FlatGroups,
    signal.ConstantReward,
    stops.Truncation,
    stops.TurnLimitRise,
    stops.TurnLimitUnrewarded,
    collapse.TurnCollapse,
    collapse.Longer,
    collapse.Shorter,
    collapse.Repetition,
    tools.ToolErrors,
    success.SuspectSuccess,
    extras.ExtrasMissing,
    staleness.LagOverBound,
    staleness.LagOverBaseline,
    stops.Discarded,
)
"""Causes come before what they may explain."""
