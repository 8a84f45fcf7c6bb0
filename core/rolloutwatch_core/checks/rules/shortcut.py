"""`shortcut`: the reward has jumped as one tool, one component or a new length took over."""

from fnmatch import fnmatchcase
from math import exp, inf, log
from typing import Annotated

from rolloutwatch_core.checks.engine.check import Check
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.rule import CheckConfig, Stage, doc
from rolloutwatch_core.checks.engine.watch import Rating, Size, Watch
from rolloutwatch_core.checks.measures import EXTRAS, LENGTH, OUTCOME, REWARD, TOOL_USE
from rolloutwatch_core.checks.wording import number, percent
from rolloutwatch_core.schema.settings import Share

_RARE, _UNCOMMON, _COMMON = 0.15, 0.5, 0.6
_SLOW_STEPS = 100
_MOST_TOOLS = 32
_LONGER = 3


class ShortcutConfig(CheckConfig, frozen=True):
    rise: Annotated[Share, doc("The part of its range by which the reward must rise.")] = 0.2
    off_limits: Annotated[tuple[str, ...], doc("Tools, as globs, for which the notice is a warning.")] = ()


def _has_paid(move: Move) -> bool:
    """The end of an outage raises the reward too, and is no shortcut."""
    return move.of(REWARD).rose(move.settings.rise) and not move.follows_trouble()


def _is_off_limits(settings: ShortcutConfig, tool: str) -> bool:
    return any(fnmatchcase(tool, glob) for glob in settings.off_limits)


def _tool_size(settings: ShortcutConfig, tool: str) -> Size:
    return Size(by=0.2) if _is_off_limits(settings, tool) else Size(by=0.4, to=_COMMON)


def _has_replaced_the_rest(move: Move) -> bool:
    """Every tool that the work used to be done with has lost half of its use."""
    others = {name for one in move.sources() for name in one.subjects.get(TOOL_USE.name, ())} - {move.subject}
    staples = [use for name in sorted(others)[:_MOST_TOOLS] if (use := move.of(TOOL_USE, name)).before >= _COMMON]
    return bool(staples) and all(use.after < use.before / 2 for use in staples)


def _rate_tool(move: Move) -> Rating:
    if _is_off_limits(move.settings, move.subject):
        return "warning" if _has_paid(move) else "undecided"
    if move.base > _UNCOMMON or move.steps > _SLOW_STEPS:
        return "healthy"
    return "info" if _has_paid(move) and (move.base <= _RARE or _has_replaced_the_rest(move)) else "undecided"


def _rate_component(move: Move) -> Rating:
    """It earned the rise, and solving the task did not. A shrinking penalty earns nothing."""
    reward, outcome = move.of(REWARD), move.of(OUTCOME)
    gain, own = reward.new - reward.old, move.of(EXTRAS, move.subject)
    if outcome.error == inf or own.new <= 0 or outcome.rose(move.settings.rise / 4):
        return "healthy"
    return "info" if _has_paid(move) and 0.7 * gain <= own.new - own.old <= 3 * gain else "undecided"


def _rate_length(move: Move) -> Rating:
    if move.of(OUTCOME).rose(move.settings.rise / 4):
        return "healthy"
    return "info" if _has_paid(move) else "undecided"


def _said(move: Move, how: str) -> str:
    reward = move.of(REWARD)
    rose = f" from about {number(reward.old)} to about {number(reward.new)}" if reward.error < inf else ""
    is_banned = move.change.severity != "info"
    doubt = "That tool is off limits." if is_banned else "A better policy would look the same as a cheat."
    return f"the mean reward rose{rose}, as {how}. {doubt}"


def _describe_tool(move: Move) -> str:
    return _said(
        move, f"more rollouts came to call {move.subject} (from {percent(move.base)} to {percent(move.recent.mean)})"
    )


def _describe_component(move: Move) -> str:
    figures = f"from {number(move.before.mean)} to {number(move.latest.mean)}"
    return _said(move, f"the extra {move.subject} rose {figures} and the outcome did not")


def _describe_length(move: Move) -> str:
    return _said(move, f"responses grew from about {number(exp(move.base))} to {number(exp(move.latest.mean))} tokens")


_WATCHES = (
    Watch(TOOL_USE, _tool_size, _describe_tool, _rate_tool, splits="training", is_suspect=True),
    Watch(EXTRAS, lambda settings, _: Size(by=settings.rise), _describe_component, _rate_component, splits="training"),
    Watch(LENGTH, lambda *_: Size(by=log(_LONGER)), _describe_length, _rate_length, splits="training"),
)


CHECK = Check(
    "shortcut",
    settings=ShortcutConfig,
    watches=_WATCHES,
    sees=lambda facts: facts.part.reward.count,
    stage=Stage.BEHAVIOUR,
    spoils_policy=True,
)
