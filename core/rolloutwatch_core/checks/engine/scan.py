"""One step's search of every watched series."""

from collections.abc import Iterator, Mapping
from math import inf, log2
from typing import NamedTuple

from rolloutwatch_core.checks.engine.change import Change
from rolloutwatch_core.checks.engine.detector import looks_at, worth_comparing
from rolloutwatch_core.checks.engine.facts import StepContext
from rolloutwatch_core.checks.engine.history import Key, Sums
from rolloutwatch_core.checks.engine.plan import Group, Plan
from rolloutwatch_core.checks.engine.search import Search, scale_of, scaled_sums
from rolloutwatch_core.checks.engine.watch import Watch

_BASELINE_SAMPLES = 512
_BASELINE_STEPS = 4, 32
"""The shortest baseline has about so many samples, within these bounds on its steps."""
_SCREENED = [Sums._fields.index(name) for name in ("weight", "total", "steps", "scatter")]


class Since(NamedTuple):
    """The positions after which a series counts, in one source and for one watch."""

    baseline: int = -1
    noise: int = -1
    """What came and went without harm still shows how much the series wanders."""


class Scan:
    def __init__(self, plan: Plan, context: StepContext, since: Mapping[Key, Since]) -> None:
        self._plan, self._context, self._since = plan, context, since
        shortest = min(max(_BASELINE_SAMPLES / context.step.progress.size, _BASELINE_STEPS[0]), _BASELINE_STEPS[1])
        self._shortest = 2 ** round(log2(shortest)) if context.step.is_training else 2
        self._sizes = tuple([block.size for block in context.history.blocks])

    def suspects(self, leniency: float = 1) -> Iterator[Group]:
        """`leniency` scales sizes and evidence."""
        plan, history = self._plan, self._context.history
        sums = history.sums()[_SCREENED].take(plan.columns, axis=2)
        for key, since in self._since.items():
            if key in plan.places and since.baseline >= history.blocks[-1].position:
                sums[:, history.blocks_after(since.baseline) :, plan.places[key]] = 0
        looks = looks_at(self._sizes, self._shortest, are_few=True)
        worth = worth_comparing(sums, scale_of(history, plan.columns), looks, plan.limits, leniency)
        return map(plan.groups.__getitem__, sorted(set(plan.owners[worth].tolist())))

    def search(
        self, group: Group, watch: Watch, sources: list[str], is_open: bool = False, leniency: float = 1
    ) -> Change | None:
        """Sources in which a change `is_open` are at their level already, so only a further move counts."""
        context, places = self._context, [group.places[source] for source in sources]
        size = group.size._replace(level=inf) if is_open else group.size

        harmless, floor, width = scaled_sums(context.history, self._plan.columns[places])
        sums = harmless.copy()
        for column, source in enumerate(sources):
            if since := self._since.get((group.name, group.subject, source)):
                sums[:, context.history.blocks_after(since.baseline) :, column] = 0
                harmless[:, context.history.blocks_after(since.noise) :, column] = 0
        needed, units = leniency * self._plan.needed[group.name], 1 if watch.series.of_step else 2
        if (wholly := self._wholly_affected(group, watch)) >= size.whole_step:
            watch = watch._replace(series=watch.series._replace(hidden_correlation=0))
            if wholly == context.step.summary.samples:
                needed, units = min(needed, 1.5 * wholly), 0
        search = Search(watch, size, self._sizes, sums, harmless)
        if (found := search.find(looks_at(self._sizes, self._shortest), needed, leniency, units)) is None:
            return None
        each = zip(sources, search.parts(found, floor, width), strict=True)
        parts = {source: part for source, part in each if part}
        if not any(part.latest.weight for part in parts.values()):
            return None
        blocks, baseline = context.history.blocks, found.baseline
        return Change(
            watch=group.name,
            subject=group.subject,
            parts=parts,
            position=blocks[found.onset.blocks - 1].position,
            first_step=blocks[found.onset.blocks - 1].first_step,
            raised_at_step=context.step.number,
            last_step=context.step.number,
            last_position=context.history.position,
            is_abrupt=found.onset.is_abrupt,
            is_from_start=found.is_from_start,
            baseline=(blocks[baseline[-1]].first_step, blocks[baseline[0]].last_step) if baseline else None,
        )

    def _wholly_affected(self, group: Group, watch: Watch) -> float:
        """This step's rollouts in the sources in which all count."""
        points = [self._context.points.get((watch.series.name, group.subject, source)) for source in group.places]
        return sum([point.total for point in points if point and point.total == point.weight])
