"""Keeps every watch of a run: it opens changes, follows them, and ends them."""

from collections.abc import Iterable
from functools import lru_cache, partial
from math import inf

import msgspec
import numpy as np
from msgspec.structs import replace

from rolloutwatch_core.checks.engine.change import Change, culprits, joined, worst_hit
from rolloutwatch_core.checks.engine.details import Details, details_of
from rolloutwatch_core.checks.engine.facts import StepContext
from rolloutwatch_core.checks.engine.history import History, Key
from rolloutwatch_core.checks.engine.move import Move
from rolloutwatch_core.checks.engine.phrases import symptom_of
from rolloutwatch_core.checks.engine.plan import Group, Plan, Watched, plan_of
from rolloutwatch_core.checks.engine.rule import Rule, Setup, Stage, Symptom
from rolloutwatch_core.checks.engine.scan import Scan, Since
from rolloutwatch_core.checks.findings import worst

_FOR_A_CAUSE, _FOR_A_LOSS = 0.5, 0.7
"""The part of the usual size and evidence that will do once a harm is known."""
_NARROWING = 3.0
"""Further evidence that it takes to call a general change one source's after all."""
_SOON = 3


class Changes(msgspec.Struct, gc=False):
    open: tuple[Change, ...] = ()
    since: dict[Key, Since] = {}
    """By watch, subject and source."""


class Watcher(Rule[Changes]):
    state_type = Changes

    def __init__(self, setup: Setup, watches: dict[str, Watched]) -> None:
        super().__init__(setup)
        self.watches = watches

    def advance(self, state: Changes, context: StepContext) -> list[Symptom]:
        with np.errstate(all="ignore"):
            _Step(self, state, context).judge()
        return [change.symptom for change in state.open if change.symptom]

    def forget(self, state: Changes, source: str) -> None:
        def is_its(watch: str, own: str) -> bool:
            return own == source and not self.watches[watch].watch.series.of_step

        left = [{own: part for own, part in one.parts.items() if not is_its(one.watch, own)} for one in state.open]
        state.open = tuple([replace(one, parts=parts) for one, parts in zip(state.open, left, strict=True) if parts])
        state.since = {key: position for key, position in state.since.items() if not is_its(key[0], key[2])}

    def resume(self, state: Changes, step: int, history: History) -> Changes:
        anew = [name for name, one in self.watches.items() if one.watch.per_attempt]
        kept = [one for one in state.open if one.first_step < step and one.watch not in anew]
        since = {key: Since(*(at if at <= history.position else -1 for at in own)) for key, own in state.since.items()}
        since |= {
            key: Since(history.position, history.position)
            for key in _plan(self, history.keys, True).places
            if key[0] in anew
        }
        return Changes(tuple([one.resumed(step, history.position + 1) for one in kept]), since)


@lru_cache(maxsize=256)
def _plan(watcher: Watcher, keys: tuple[Key, ...], is_training: bool, is_curve: bool = False) -> Plan:
    """One cache for all runs: a plan takes 100 kB, and a millisecond to make again."""
    return plan_of(watcher.watches, watcher.setup, keys, is_training, is_curve)


class _Step:
    """The watcher's work on one step."""

    def __init__(self, watcher: Watcher, state: Changes, context: StepContext) -> None:
        self.watches, self.setup, self.state, self.context = watcher.watches, watcher.setup, state, context
        self.position, self.plan = (
            context.history.position,
            _plan(watcher, context.history.keys, context.step.is_training, context.step.curves is not None),
        )
        self.changes: list[Change] = []
        self.new_harms: list[Change] = []

    def judge(self) -> None:
        self.changes = [after for change in self.state.open for after in self._followed(change)]
        scan = Scan(self.plan, self.context, self.state.since)
        for group in scan.suspects():
            self._look_at(group, scan)
        if self.new_harms:
            self._look_for_causes(Scan(self.plan, self.context, self.state.since))
        self.state.open = tuple(
            [self._worded(self._rated(one)) if one.last_position == self.position else one for one in self.changes]
        )

    def _followed(self, change: Change) -> list[Change]:
        """What becomes of an open change: nothing if it is over, or one for each source that it proves to lie in."""
        watch, points = self.watches[change.watch].watch, self.context.points
        own = {source: points.get((watch.series.name, change.subject, source)) for source in change.parts}
        if not any(own.values()):
            return [change]
        after = replace(change, parts={source: part.after(own[source]) for source, part in change.parts.items()})
        after = replace(after, calm_details=after.calm_details + self._details(after))
        if after.goes_on(watch):
            after = after.prolonged(self.context.step.number, self.position)
            named = culprits(after.parts, watch, _NARROWING)
            if named is None or not all(own[source] for source in named):
                return [after]
            released = {(change.watch, change.subject, source) for source in after.parts if source not in named}
            self.state.since = {key: position for key, position in self.state.since.items() if key not in released}
            return [self._in(after, [source]) for source in named]
        if self.context.step.progress.partial:
            return [change]
        if after.calm_steps + 1 < self.setup.recovery_steps or not after.is_over(watch):
            return [replace(after, calm_steps=after.calm_steps + 1)]
        self._restart(change, change.last_position, [name for name in self.watches if self._is_blocked(name, change)])
        return []

    def _look_at(self, group: Group, scan: Scan) -> None:
        watch = self.watches[group.name].watch
        known = [
            one
            for one in self.changes
            if (one.watch, one.subject) == group[:2] and one.parts.keys() <= group.places.keys()
        ]
        for one in known if group.size.by < inf else ():
            if further := scan.search(group, watch, list(one.parts), is_open=True):
                self._worsen(one, further)
        if (free := self._free(group)) and (change := scan.search(group, watch, free)):
            # Sources are found one by one. If they moved together, that is one trouble.
            slack = _SOON + (self.position - change.position) // 2
            alike = [one for one in known if one in self.changes and abs(one.position - change.position) <= slack]
            whole = joined([change, *alike], watch, self.context.history) if alike else None
            if whole and culprits(whole.parts, watch) is None:
                self.changes = [one for one in self.changes if one not in alike]
                self._keep(self._in(whole, whole.parts))
            else:
                self._open(change)

    def _open(self, found: Change) -> list[Change]:
        opened = []
        for change in self._attributed(found):
            rating = self._move(change, is_new=True).rating()
            if rating == "healthy":
                self._restart(change, change.position if change.is_abrupt else self.position - 1)
            elif rating != "undecided":
                opened.append(self._keep(replace(change, severity=rating)))
        self.new_harms += [one for one in opened if one.severity != "info"]
        return opened

    def _worsen(self, known: Change, further: Change) -> None:
        """A cliff in just some of an open change's sources is another fault, and so is a harm after a notice."""
        place, watch = self.changes.index(known), self.watches[known.watch].watch
        is_harm = known.severity == "info" and self._move(further, is_new=True).rating() in ("warning", "critical")
        if is_harm or (further.is_abrupt and culprits(further.parts, watch, _NARROWING)):
            moved = {source for one in self._open(further) for source in one.parts}
            parts = {source: part for source, part in known.parts.items() if source not in moved}
            self.changes[place : place + 1] = [replace(known, parts=parts)] if parts else []
        else:
            self.changes[place] = replace(known, worsened_at_step=self.context.step.number)
            self._restart(known, further.position)

    def _look_for_causes(self, scan: Scan) -> None:
        """Something is known to be wrong, so less evidence will do for its cause, and for a critical loss."""
        for group in scan.suspects(_FOR_A_CAUSE):
            _, stage, watch = self.watches[group.name]
            is_suspect = watch.is_suspect and (self.context.step.is_training or stage == Stage.MACHINERY)
            free = self._free(group) if is_suspect or stage == Stage.OUTCOME else []
            leniency = _FOR_A_LOSS if stage == Stage.OUTCOME else _FOR_A_CAUSE
            found = scan.search(group, watch, free, leniency=leniency) if free else None
            for change in self._attributed(found) if found else ():
                move = self._move(change, is_new=True)
                rating, is_large = move.rating(), move.moved >= move.pooled.needed
                if rating == "healthy" or rating == "undecided":
                    continue
                if stage == Stage.OUTCOME:
                    if rating == "critical" and is_large:
                        self._keep(replace(change, severity=rating))
                elif (is_large or watch.series.is_share) and any(
                    self._may_explain(change, harm) for harm in self.new_harms
                ):
                    is_sure = is_large and move.steps >= group.size.steps
                    self._keep(replace(change, severity=rating) if is_sure else replace(change, is_hint=True))

    def _may_explain(self, change: Change, harm: Change) -> bool:
        watch, its = (self.watches[one.watch].watch for one in (change, harm))
        is_there = watch.series.of_step or its.series.of_step or worst_hit(harm.parts, its) in change.parts
        latest = harm.position if harm.is_abrupt else harm.last_position
        return (
            self.watches[change.watch].stage < self.watches[harm.watch].stage and change.position <= latest and is_there
        )

    def _free(self, group: Group) -> list[str]:
        """Its sources that no open change speaks for."""
        related = [one for one in self.changes if one.subject == group.subject]
        taken = {
            own for one in related if one.watch == group.name or self._is_blocked(group.name, one) for own in one.parts
        }
        return [source for source in group.places if source not in taken]

    def _is_blocked(self, name: str, change: Change) -> bool:
        """The end of a change is no change the other way, and what one check has claimed is no `shift`."""
        (check, _, watch), (its_check, _, its) = self.watches[name], self.watches[change.watch]
        if watch.series.name != its.series.name or name == change.watch:
            return False
        is_undoing = watch.direction != its.direction and (change.severity != "info" or check == its_check)
        return is_undoing or check == "shift"

    def _attributed(self, change: Change) -> list[Change]:
        named = culprits(change.parts, self.watches[change.watch].watch)
        each = [list(change.parts)] if named is None else [[source] for source in named]
        return [self._in(change, own) for own in each if any(change.parts[source].latest.weight for source in own)]

    def _in(self, change: Change, sources: Iterable[str]) -> Change:
        change = replace(change, parts={source: change.parts[source] for source in sources})
        return replace(change, details=self._details(change))

    def _keep(self, change: Change) -> Change:
        self.changes.append(change)
        self._restart(change, change.position)
        return change

    def _restart(self, change: Change, position: int, others: Iterable[str] = ()) -> None:
        keys = [(name, change.subject, source) for name in (change.watch, *others) for source in change.parts]
        known, is_harm = self.state.since, change.severity != "info"
        self.state.since = known | {
            key: Since(position, position if is_harm else known.get(key, Since()).noise) for key in keys
        }

    def _move(self, change: Change, *, is_new: bool = False) -> Move:
        check, _, watch = self.watches[change.watch]
        settings = self.setup.settings_for(check, None if watch.series.of_step else next(iter(change.parts)))
        return Move(change, watch, settings, self.context, is_new)

    def _rated(self, change: Change) -> Change:
        """An open change may grow graver, and a hint may come to meet its check's terms."""
        move, is_new = self._move(change), change.raised_at_step == self.context.step.number
        if is_new or change.severity == "critical" or (change.is_hint and move.moved < move.pooled.needed):
            return change
        if (rating := move.rating()) == "healthy" or rating == "undecided":
            return change
        return replace(change, severity=worst(change.severity, rating), is_hint=False)

    def _details(self, change: Change) -> Details:
        move = self._move(change)
        if (affected := move.watch.affected) is None:
            return Details()
        each = [
            details_of(one, partial(affected, move, one), move.watch.name_of, move.watch.workers)
            for one in move.sources()
        ]
        return sum(each, Details())

    def _worded(self, change: Change) -> Change:
        check, move = self.watches[change.watch].check, self._move(change)
        return replace(change, symptom=symptom_of(move, check, move.settings != self.setup.settings_for(check, None)))
