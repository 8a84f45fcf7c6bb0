"""What a finding can say about the rollouts behind it. It adds up over steps and sources, and stays small."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from rolloutwatch_core.aggregate.stats import Stats, merge_maps
from rolloutwatch_core.aggregate.summary import EXAMPLES_KEPT, Example, Outcome, Tally, first_examples
from rolloutwatch_core.checks.engine.facts import SourceFacts

Number = TypeVar("Number", int, float)

_NAMES_KEPT = 32


class Details(msgspec.Struct, frozen=True, gc=False):
    first_step: int = 0
    """They are gathered only once a change has been found, which may be after its onset."""
    samples: int = 0
    affected: int = 0
    raised: int = 0
    empty: int = 0
    tokens: int = 0
    seconds: float = 0.0
    reward: Stats = Stats()
    """These five are of the affected rollouts."""
    names: dict[str, int] = {}
    """The affected, by error type, cause or stop reason."""
    examples: dict[str, list[Example]] = {}
    """The earliest, by the same names."""
    workers: dict[str, float] = {}
    all_workers: int = 0
    """The most that worked on any one step."""

    def __add__(self, later: "Details") -> "Details":
        if not self.samples or not later.samples:
            return self if self.samples else later
        names = _largest(merge_maps(self.names, later.names))
        examples = merge_maps(self.examples, later.examples, lambda old, new: (old + new)[:EXAMPLES_KEPT])
        return Details(
            self.first_step,
            self.samples + later.samples,
            self.affected + later.affected,
            self.raised + later.raised,
            self.empty + later.empty,
            self.tokens + later.tokens,
            self.seconds + later.seconds,
            self.reward + later.reward,
            names,
            {name: kept for name, kept in examples.items() if name in names},
            _largest(merge_maps(self.workers, later.workers)),
            max(self.all_workers, later.all_workers),
        )

    def best_examples(self) -> list[Example]:
        """Those of the commonest name first."""
        return [example for name, _ in commonest(self.names) for example in self.examples.get(name, [])][:EXAMPLES_KEPT]


def details_of(
    facts: SourceFacts, affected: Callable[[Outcome, Tally], int], name_of: Callable[[Outcome], str], kind: str = ""
) -> Details:
    """`kind` is the field of `WorkerCounts` that counts the affected, if there is one."""
    count = raised = empty = tokens = 0
    seconds, reward = 0.0, Stats()
    names: dict[str, int] = {}
    examples: dict[str, list[Example]] = {}
    for outcome, tally in facts.part.outcomes.items():
        if own := affected(outcome, tally):
            name = name_of(outcome)
            count, raised, empty = count + own, raised + own * bool(outcome.error_type), empty + own * outcome.empty
            tokens += tally.tokens * own // tally.samples
            seconds += tally.seconds * own / tally.samples
            reward += tally.reward
            names[name] = names.get(name, 0) + own
            # Only `suspect_success` takes part of a tally: the part with the highest reward.
            fitting = [one for one in tally.examples if own == tally.samples or one.reward == tally.reward.high]
            examples[name] = first_examples(examples.get(name, []) + fitting)
    # Workers are counted by step, not by source, so each source takes its part.
    workers = facts.step.summary.workers if kind else {}
    failed = {name: own for name, counts in workers.items() if (own := getattr(counts, kind))}
    shares = {name: own * count / max(sum(failed.values()), count) for name, own in failed.items()}
    sums = count, raised, empty, tokens, seconds, reward
    return Details(facts.step.number, facts.part.samples, *sums, names, examples, shares, len(workers))


def commonest(counts: dict[str, Number]) -> list[tuple[str, Number]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def _largest(counts: dict[str, Number]) -> dict[str, Number]:
    return counts if len(counts) <= _NAMES_KEPT else dict(commonest(counts)[:_NAMES_KEPT])
