"""Which checks have the fields that they need. A default is not data."""

from collections.abc import Callable

import msgspec

from rolloutwatch_core.checks.reading import Reading

_SEES: dict[str, Callable[[Reading], object]] = {
    "empty_responses": lambda reading: reading.part.response_len.stats.count,
    "no_learning_signal": lambda reading: reading.part.reward.count,
    "truncation": lambda reading: reading.kinds.with_reason,
    "turn_limit": lambda reading: reading.kinds.with_reason,
    "turn_collapse": lambda reading: "turns" in reading.part.reported,
    "degeneration": lambda reading: reading.part.response_len.stats.count or "repetitive" in reading.part.reported,
    "tool_errors": lambda reading: reading.part.tool_calls.count and reading.part.tool_errors.count,
    "suspect_success": lambda reading: reading.part.reward.count,
    "extras_missing": lambda reading: reading.part.extras,
    "staleness": lambda reading: reading.part.staleness.count,
    "discarded": lambda reading: "dropped" in reading.part.reported,
    "hung_rollouts": lambda reading: reading.part.duration.stats.count,
}


class Sight(msgspec.Struct, frozen=True, gc=False):
    blind: frozenset[str] = frozenset(_SEES)
    """The checks whose fields no sample has carried yet."""
    has_starts: bool = False

    def with_reading(self, reading: Reading) -> "Sight":
        seeing = [check for check in self.blind if _SEES[check](reading)]
        if not seeing and (self.has_starts or not reading.part.started):
            return self
        return Sight(self.blind.difference(seeing), self.has_starts or reading.part.started > 0)
