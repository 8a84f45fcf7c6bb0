"""Numbers and names as a colleague would write them."""

from rolloutwatch_core.checks.evidence import commonest
from rolloutwatch_core.checks.rule import Episode

_LISTED = 3


def number(value: float) -> str:
    return f"{round(value):,}" if abs(value) >= 100 else f"{value:.3g}"


def plural(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def span(seconds: float) -> str:
    if seconds < 120:
        return plural(round(seconds, 1), "second")
    return plural(round(seconds / 60), "minute") if seconds < 7200 else plural(round(seconds / 3600, 1), "hour")


def steps(first: int, last: int) -> str:
    return f"Step {first}" if first == last else f"Steps {first}–{last}"


def listed(names: list[str]) -> str:
    if len(names) > _LISTED:
        names = [*names[:_LISTED], f"{len(names) - _LISTED} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def out_of(episode: Episode, things: str = "rollouts") -> str:
    """Such as "40 of 256 rollouts (16%, against 1.2% before)"."""
    counts = episode.counts
    text = f"{round(counts.count):,} of {round(counts.total):,} {things}"
    if episode.base is not None:
        return f"{text} ({percent(counts.share)}, against {percent(episode.base)} before)"
    return text if counts.count == counts.total else f"{text} ({percent(counts.share)})"


def names_of(episode: Episode) -> str:
    return listed([name for name, _ in commonest(episode.evidence.names)] or ["unknown"])
