"""One rule over one split: a watch for each source and one for the whole, of which only one speaks for a cause.

A source that is broken alone is named, and left out of the whole. When the trouble is general, the whole speaks and
its sources keep quiet. A source with settings of its own is never part of the whole.
"""

from collections.abc import Callable, Iterable
from typing import Any

from rolloutwatch_core.checks.counts import MODERATE, NOTHING, STRONG, Counts, evidence_above, evidence_between
from rolloutwatch_core.checks.episodes import Scope, Turn, advance, inherit, joined
from rolloutwatch_core.checks.rule import Episode, Measure, Rule
from rolloutwatch_core.checks.watch import Watch

_MOST_NAMED = 4
"""More broken sources than this are one finding, if they are also most of the sources."""
_YOUNG_STEPS = 8
_AT_ONCE = 3
_STANDS_OUT_FACTOR = 3
_STANDS_OUT_STEPS = 2

Ended = list[tuple[str | None, Episode]]
Measures = dict[str, tuple[Measure, float]]
"""Of the sources within the whole, each with the share that is expected of it."""


class Track:
    __slots__ = ("rule", "rule_for", "sources", "whole")

    def __init__(self, rule: Rule[Any], rule_for: Callable[[str], Rule[Any]]) -> None:
        self.rule = rule
        self.rule_for = rule_for
        self.sources: dict[str, Watch] = {}
        self.whole: Watch | None = None
        """None while the split has one source, which then is the whole."""

    def copy(self) -> "Track":
        track = Track(self.rule, self.rule_for)
        track.sources = {source: watch.__copy__() for source, watch in self.sources.items()}  # type: ignore[attr-defined]
        track.whole = self.whole and self.whole.__copy__()  # type: ignore[attr-defined]
        return track

    def widen(self) -> None:
        """The split has gained a second source."""
        self.whole = Watch(sum([self.sources[source].baseline for source in self._members()], NOTHING))

    def speaking(self) -> list[tuple[str | None, Watch]]:
        """The watches whose open episodes are findings, by source."""
        watches = [(self._label(source), watch) for source, watch in self.sources.items() if watch.named]
        return [(None, self.whole), *watches] if self.whole and self.whole.episode else watches

    def add(self, turn: Turn) -> Ended:
        ended: Ended = []
        measures: Measures = {}
        troubled = []
        whole, position = self.whole, turn.sheet.position
        frozen = whole is not None and bool(whole.pool or whole.episode)
        for reading in turn.readings:
            source = reading.source
            rule = self.rule_for(source)
            if rule.settings.mute:
                continue
            watch = self.sources.get(source) or self.sources.setdefault(source, Watch())
            in_whole = whole is not None and rule is self.rule and not watch.named
            if (measure := rule.measure(reading, watch.memory)) is not None:
                count, total, chance = measure.count, measure.total, measure.chance
                if in_whole:
                    measures[source] = measure, watch.likely_share(measure, frozen) if chance is None else chance
                expected = total * (watch.baseline.share if chance is None else chance)
                step = Counts.of_step(count, total, measure.groups, count * measure.clump, expected)
                if finished := self._advance_source(source, rule, step, turn):
                    ended.append((self._label(source), finished))
                if watch.episode and watch.episode.end == position and not watch.named:
                    troubled.append(source)
        if whole and measures and (finished := self._advance_whole(whole, measures, turn)):
            ended.append((None, finished))
        if whole and whole.episode and whole.episode.raised_at_step == turn.sheet.step:
            self._generalise(whole)
        if troubled:
            self._attribute([source for source in troubled if self.sources[source].episode], measures, turn)
        if self.rule.remembers and not turn.sheet.progress.partial:
            self._remember(turn)
        return ended

    def _advance_source(self, source: str, rule: Rule[Any], step: Counts, turn: Turn) -> Episode | None:
        watch = self.sources[source]
        if watch.passes(rule, step, turn.sheet):
            return None
        peer = self.whole.baseline if self.whole else NOTHING
        finished = advance(Scope(rule, watch, (source,), self.sources, len(turn.readings) == 1, peer), step, turn)
        if finished is None or not watch.named:
            return None
        watch.named = False
        return finished

    def _advance_whole(self, whole: Watch, measures: Measures, turn: Turn) -> Episode | None:
        step = _summed(measures.values())
        if whole.passes(self.rule, step, turn.sheet):
            return None
        members = {source for source in self._members() if not self.sources[source].named}
        finished = advance(
            Scope(self.rule, whole, members, self.sources, len(measures) == len(turn.readings)), step, turn
        )
        if finished:  # It spoke for its sources, so their troubles end with it.
            for source in members:
                self.sources[source].episode = None
                self.sources[source].settle(before=0)
        return finished

    def _attribute(self, troubled: list[str], measures: Measures, turn: Turn) -> None:
        """Decide who speaks for the sources that are troubled in this step and not yet named."""
        whole = self.whole
        for source in troubled:
            watch = self.sources[source]
            if source not in measures:
                watch.named = True
            elif whole and whole.episode is None:
                if not self._is_spreading(whole, source, measures):
                    watch.named = True
                    whole.settle(before=0)
            else:
                watch.standing_out = watch.standing_out + 1 if _stands_out(source, measures) else 0
        if whole is None:
            return
        episodes = [self.sources[source].episode for source in troubled]
        just_opened = any(episode and episode.raised_at_step == turn.sheet.step for episode in episodes)
        if whole.episode and (just_opened or whole.episode.counts.steps <= _YOUNG_STEPS):
            self._narrow(whole, whole.episode)
        if whole.episode:
            for source in troubled:
                self.sources[source].named |= self.sources[source].standing_out >= _STANDS_OUT_STEPS
        else:
            self._generalise(whole)

    def _is_spreading(self, whole: Watch, source: str, measures: Measures) -> bool:
        """The other sources are in the same trouble, and the whole only waits for its count of steps or groups."""
        rest, least = _rest(source, measures), self.rule.least
        return (least.steps > 1 or least.total > 0) and _is_troubled(self.rule, rest, whole.base(self.rule, rest))

    def _narrow(self, whole: Watch, episode: Episode) -> None:
        """Withdraw the whole's episode if the sources that have their own account for it."""
        by_source = episode.evidence.sources
        own = {source: found for source in by_source if (found := self.sources[source].episode)}
        inside = sum([by_source[source] for source in own], NOTHING)
        rest = sum([counts for source, counts in by_source.items() if source not in own], NOTHING)
        if rest.total:
            most = len(own) > max(_MOST_NAMED, len(by_source) / 2)
            if most or _is_troubled(self.rule, rest, episode.base) or evidence_between(inside, rest) < MODERATE:
                return
        elif len(own) != 1:
            return
        whole.episode = None
        for source, found in own.items():
            self.sources[source].named = True
            self.sources[source].episode = inherit(found, episode) if len(own) == 1 else found

    def _generalise(self, whole: Watch) -> None:
        """Sources that take turns are found broken one by one. If they broke together, that is one trouble."""
        watches = [self.sources[source] for source in self._members()]
        named = [watch.episode for watch in watches if watch.episode and watch.named]
        episodes = [whole.episode, *named] if whole.episode else named
        if len(episodes) < 2:
            return
        none_healthy_since = max(watch.healthy_at for watch in watches) < min(one.start for one in episodes)
        at_once = max(one.first_step for one in episodes) <= min(one.raised_at_step for one in episodes) + _AT_ONCE
        if none_healthy_since or (at_once and (whole.episode or len(named) == len(watches))):
            whole.episode = joined(episodes)
            for watch in watches:
                watch.named = False

    def _remember(self, turn: Turn) -> None:
        """Sources learn from healthy steps only, so their memories are frozen from the first suspicion."""
        patience = self.rule.patience
        whole_suspect = self.whole is not None and self.whole.is_suspect(patience)
        for reading in turn.readings:
            if watch := self.sources.get(reading.source):
                rule = self.rule_for(reading.source)
                suspect = watch.is_suspect(patience) or (whole_suspect and rule is self.rule)
                if rule.learns_always or not suspect or watch.memory is None:
                    watch.memory = rule.remember(watch.memory, reading)

    def _members(self) -> list[str]:
        return [source for source in self.sources if self.rule_for(source) is self.rule]

    def _label(self, source: str) -> str | None:
        return source if source and (self.whole or self.rule_for(source) is not self.rule) else None


def _summed(measures: Iterable[tuple[Measure, float]]) -> Counts:
    count = total = groups = clumps = expected = 0.0
    for measure, share in measures:
        count += measure.count
        total += measure.total
        groups += measure.groups
        clumps += measure.count * measure.clump
        expected += measure.total * share
    return Counts.of_step(count, total, groups, clumps, expected) if total else NOTHING


def _rest(source: str, measures: Measures) -> Counts:
    return _summed(pair for name, pair in measures.items() if name != source)


def _is_troubled(rule: Rule[Any], counts: Counts, base: float | None) -> bool:
    """On less evidence than a finding needs, since something is already known to be wrong."""
    return any(
        counts.share >= bar.level and evidence_above(counts, bar.usual) >= MODERATE / 2 for bar in rule.bars(base)
    )


def _stands_out(source: str, measures: Measures) -> bool:
    own = _summed([measures[source]])
    if own.share < 0.5:
        return False
    rest = _rest(source, measures)
    return own.share >= _STANDS_OUT_FACTOR * rest.share and evidence_between(own, rest) >= STRONG * own.clump
