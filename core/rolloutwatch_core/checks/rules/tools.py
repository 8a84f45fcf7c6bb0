"""`tool_errors`: 30% of 100 tool calls fail, across 8 groups."""

from rolloutwatch_core.checks.reading import Reading
from rolloutwatch_core.checks.rule import Bar, Episode, Measure, Needs, Rule
from rolloutwatch_core.checks.wording import out_of, plural
from rolloutwatch_core.config import ToolErrorsConfig


class ToolErrors(Rule[ToolErrorsConfig]):
    check = "tool_errors"
    keeps_clumps = True

    def needs(self) -> Needs:
        return Needs(total=self.settings.calls, groups=self.settings.groups)

    def measure(self, reading: Reading, memory: None) -> Measure | None:
        part = reading.part
        errors, calls = part.tool_errors, part.tool_calls.total
        if not (calls and errors.count):
            return None
        # One rollout that loops on a failing call is one piece of evidence, however many calls it makes.
        clump = max(errors.squares / errors.total + errors.mean * (1 - errors.total / calls), 1) if errors.total else 1
        groups = min(part.with_tool_errors, part.groups.with_tool_errors + part.samples - part.groups.members)
        return Measure(min(errors.total, calls), calls * reading.size / part.samples, groups, clump)

    def bars(self, base: float | None) -> tuple[Bar, ...]:
        level = self.settings.share
        return (Bar(level, min(max(level / 3, base or 0), 0.9 * level)),)

    def describe(self, episode: Episode) -> str:
        return f"{out_of(episode, 'tool calls')} failed, across {plural(episode.counts.groups, 'prompt')}."
