"""All that the checks have learned from one split's steps up to some point, and how the next step adds to it."""

from copy import copy
from math import ceil
from typing import Any

import msgspec
from msgspec.structs import replace

from rolloutwatch_core.aggregate.stats import Stats
from rolloutwatch_core.aggregate.summary import Summary
from rolloutwatch_core.checks import finding_log
from rolloutwatch_core.checks.catalogue import CATALOGUE
from rolloutwatch_core.checks.engine.facts import StepContext, StepFacts, source_facts
from rolloutwatch_core.checks.engine.learning import Learning, Presence
from rolloutwatch_core.checks.engine.rule import Symptom
from rolloutwatch_core.checks.rulebook import Rulebook
from rolloutwatch_core.runs.progress import Progress
from rolloutwatch_core.runs.steps import Step

_NEAR_STEPS = 10
_NEAR_SAMPLES = 240
_FARTHEST_NEAR = 60
_SEES = {name: check.sees for name, check in CATALOGUE.items() if check.sees}


class SplitState(msgspec.Struct, gc=False):
    """But for `rules`, its fields hold values that never change."""

    rules: dict[str, Any] = {}
    symptoms: dict[str, list[Symptom]] = {}
    """Those that are open, by rule."""
    entries: finding_log.Entries = ()
    position: int = 0
    last_steps: dict[str, int] = {}
    """By attempt, the latest last."""
    first_step: int = 0
    """Of the latest attempt."""
    is_mixed: bool = False
    presence: dict[str, Presence] = {}
    learning: dict[str, Learning] = {}
    """These two are by source, of those in the mix."""
    sizes: dict[str, int] = {}
    """Of the last step, by source."""
    near: int = _NEAR_STEPS
    rewards: Stats = Stats()
    blind: frozenset[str] = msgspec.field(default_factory=lambda: frozenset(_SEES))
    """The checks whose fields no sample has carried yet."""

    def snapshot(self) -> "SplitState":
        return replace(self, rules={name: copy(state) for name, state in self.rules.items()})


def advance(state: SplitState, step: Step, progress: Progress, rulebook: Rulebook) -> None:
    _follow_attempts(state, step, rulebook)
    context = _context(state, step, step.summary(), progress, rulebook)
    symptoms, training, partial = {}, context.step.is_training, progress.partial
    for name, rule in rulebook.rules.items():
        if (rule.training_only and not training) or (rule.check in state.blind and not rule.judges_blind):
            continue
        if partial and rule.needs_whole_steps:
            found = state.symptoms.get(name)
        else:
            if name not in state.rules:
                state.rules[name] = rule.start()
            found = rule.advance(state.rules[name], context)
        if found:
            symptoms[name] = found
    if symptoms and any(rulebook.rules[name].foresees_critical(own) for name, own in state.rules.items()):
        symptoms = {
            name: [_held(one, name, state, step, rulebook) for one in found] for name, found in symptoms.items()
        }
    if symptoms != state.symptoms:
        by_check = [(rulebook.rules[name].check, symptom) for name, found in symptoms.items() for symptom in found]
        place = finding_log.Place(step.split, step.attempt, step.step, state.near)
        state.entries = finding_log.updated(state.entries, by_check, place, rulebook)
    state.symptoms, state.position = symptoms, state.position + 1


def _held(symptom: Symptom, rule: str, state: SplitState, step: Step, rulebook: Rulebook) -> Symptom:
    """A new warning about the policy is a notice for a few steps, so that one collapse does not page twice."""
    is_about_policy = symptom.is_behaviour or CATALOGUE[rulebook.rules[rule].check].waits_for_rewards
    has_warned = any(old.source == symptom.source and old.severity != "info" for old in state.symptoms.get(rule, ()))
    is_young = step.step - symptom.raised_at_step < state.near // 3
    if symptom.severity == "warning" and is_about_policy and is_young and not has_warned:
        return replace(symptom, severity="info", may_lead=True)
    return symptom


def _follow_attempts(state: SplitState, step: Step, rulebook: Rulebook) -> None:
    if step.attempt not in state.last_steps:
        reached = next(reversed(state.last_steps.values()), -1)
        if step.step <= reached:
            is_far = reached - step.step > max(state.near, state.position / 10)
            for name, rule_state in state.rules.items():
                state.rules[name] = rulebook.rules[name].rewind(rule_state, is_far=is_far)
            state.learning = {} if is_far else state.learning
            state.entries, state.symptoms = finding_log.after_resume(state.entries, step.step), {}
        state.first_step = step.step
    state.last_steps = {**state.last_steps, step.attempt: step.step}


def _context(state: SplitState, step: Step, summary: Summary, progress: Progress, rulebook: Rulebook) -> StepContext:
    state.rewards = sum([part.reward for _, part in sorted(summary.sources.items())], state.rewards)
    training = rulebook.is_training(step.split)
    signals = rulebook.config.signals.judged(summary) if training else {}
    facts = StepFacts(
        state.position,
        step.split,
        training,
        step.step,
        summary,
        progress,
        state.rewards,
        state.first_step,
        step.touched,
        signals,
    )
    sources = source_facts(facts, rulebook.classify, state.sizes, state.learning, rulebook.config.findings.outcomes)
    state.sizes = {one.source: one.size for one in sources}
    state.learning = state.learning | {one.source: one.learning for one in sources}
    state.near = min(max(_NEAR_STEPS, ceil(_NEAR_SAMPLES / progress.size)), _FARTHEST_NEAR)
    if seeing := [check for check in state.blind for one in sources if _SEES[check](one)]:
        state.blind = state.blind.difference(seeing)
    left = _follow_sources(state, facts, rulebook)
    return StepContext(facts, sources, state.is_mixed, left)


def _follow_sources(state: SplitState, step: StepFacts, rulebook: Rulebook) -> dict[str, int]:
    """Forgets those that have left the mix, and returns the last step of each."""
    state.presence = presence = dict(state.presence)
    for source in state.sizes:
        known = presence.get(source)
        presence[source] = (
            known.again(step.position, step.number) if known else Presence(step.position, step.position, step.number)
        )
    state.is_mixed |= len(presence) > 1
    if step.progress.partial or len(presence) == len(state.sizes):
        return {}
    left = {source: known.last_step for source, known in presence.items() if known.has_left(step.position)}
    for source in left:
        del presence[source]
        state.learning.pop(source, None)
        state.entries = finding_log.after_leaving(state.entries, source, step.number)
        for name, rule_state in state.rules.items():
            rulebook.rules[name].forget(rule_state, source)
    return left
