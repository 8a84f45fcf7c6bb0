"""Judges a run: each split's steps by the rules, then what rests on the clock or on several splits."""

from collections.abc import Mapping

from msgspec.structs import replace

from rolloutwatch_core.aggregate.summary import StepKey
from rolloutwatch_core.checks.catalogue import CATALOGUE, ON_CURVES
from rolloutwatch_core.checks.checkpoint import pack, pack_shortcuts, unpack, unpack_shortcuts
from rolloutwatch_core.checks.cross_split import reviewed
from rolloutwatch_core.checks.engine.rule import Conclusion, Present
from rolloutwatch_core.checks.finding_log import identifier
from rolloutwatch_core.checks.findings import Diagnosis
from rolloutwatch_core.checks.incidents import Entry, incident_of
from rolloutwatch_core.checks.messages import findings_of
from rolloutwatch_core.checks.replay import Replay
from rolloutwatch_core.checks.rulebook import Rulebook
from rolloutwatch_core.checks.settings import DiagnosisConfig
from rolloutwatch_core.checks.split_state import SplitState
from rolloutwatch_core.runs.progress import split_progress
from rolloutwatch_core.runs.views import RunView


class Diagnoser:
    """Judges one run, again and again as it grows.

    Until `settle` is called, what it remembers only saves time. After that, or from a `checkpoint`, a view need hold
    only the steps after the settled ones. A checkpoint of other code or other settings leaves `settled` empty.
    """

    def __init__(
        self, run: str, config: DiagnosisConfig, checkpoint: bytes | None = None, shortcuts: bytes = b""
    ) -> None:
        self._rulebook = rulebook = Rulebook(run, config)
        states, ahead = unpack(checkpoint or b"", rulebook), unpack_shortcuts(shortcuts, rulebook)
        self._replays = {
            split: Replay(rulebook, states.get(split) or SplitState(), ahead.get(split)) for split in states | ahead
        }
        self._muted = config.muted_in(run)
        self._last: tuple[list[Entry], Diagnosis] = [], Diagnosis()

    @property
    def settled(self) -> dict[str, StepKey]:
        """The last step of each split that will not be judged again."""
        return {
            split: StepKey(attempt, split, step)
            for split, replay in self._replays.items()
            for attempt, step in replay.settled.last_steps.items()
        }

    def settle(self, keep: int | Mapping[str, int]) -> None:
        """Fix, for good, all but the newest `keep` steps of each split as they were last judged, or of some splits."""
        for split, replay in self._replays.items():
            if (count := keep if isinstance(keep, int) else keep.get(split)) is not None:
                replay.settle(count)

    def checkpoint(self) -> bytes:
        return pack({split: replay.settled for split, replay in self._replays.items()}, self._rulebook)

    def shortcuts(self) -> bytes:
        """With the `checkpoint` of now, they spare another process most of the steps that are not settled."""
        return pack_shortcuts({split: replay.shortcut() for split, replay in self._replays.items()}, self._rulebook)

    def diagnose(self, view: RunView, now: float | None, *, may_end_silently: bool = False) -> Diagnosis:
        """`now` is the wall clock of a live monitor. None is for `report`: every step is over."""
        splits = {*view.history, *self.settled}
        self._replays = {
            split: self._replays.get(split) or Replay(self._rulebook, SplitState())
            for split in sorted(splits, key=lambda split: (not self._rulebook.is_training(split), split))
        }
        present = Present(view.state, now, frozenset(filter(self._rulebook.is_training, splits)), may_end_silently)
        entries: list[Entry] = []
        by_split = [self._by_steps(view, split, now) for split in self._replays]
        states = {split: replay.state for split, replay in self._replays.items()}
        for found in by_split:
            entries += self._joined(reviewed(found, states, present), entries)
        blind = set(SplitState().blind).intersection(*[state.blind for state in states.values()])
        blind.update(
            ["validation_gap"] * all(one in present.training or not states[one].rewards.count for one in states)
        )
        for name, rule in self._rulebook.rules.items():
            own = {split: state.rules[name] for split, state in states.items() if state.rules}
            for conclusion in rule.conclude(own, present):
                if not self._rulebook.is_muted(conclusion.symptom):
                    entries += self._joined([self._entry(conclusion)], entries)
            blind.update(rule.blind(own, present))
        findings = self._last[1].findings if entries == self._last[0] else findings_of(entries)
        needs = {name: check.words.needs for name, check in CATALOGUE.items() if name in blind}
        cures = [state.cure for state in states.values()]
        if cure := cures[0] if cures and all(cures) else "":
            needs = {name: "rollouts" for name in CATALOGUE if name in blind or name not in ON_CURVES}
        seen = {name for state in states.values() for name in state.rules_seen}
        if unseen := [
            f"{rule.metric} (for {rule.name})" for rule in self._rulebook.user_rules if rule.name not in seen
        ]:
            needs["rule"] = ", ".join(unseen)
        self._last = entries, Diagnosis(findings, needs, self._muted, cure)
        return self._last[1]

    def _by_steps(self, view: RunView, split: str, now: float | None) -> list[Entry]:
        replay, steps = self._replays[split], view.history.get(split)
        if not steps:
            return list(replay.state.entries)
        quiet = self._rulebook.config.findings.first_step_quiet_seconds
        progress = {steps[place]: how_far for place, how_far in split_progress(view, split, now, quiet).items()}
        replay.update(steps, progress)
        if now is None or view.state.finished:
            return list(replay.state.entries)
        open_from = min([steps[-1].step + (steps[-1].closed or not steps[-1].size), *(step.step for step in progress)])
        return [
            replace(entry, provisional=True) if entry.active and entry.symptom.last_step >= open_from else entry
            for entry in replay.state.entries
        ]

    def _joined(self, new: list[Entry], earlier: list[Entry]) -> list[Entry]:
        """With their incidents merged into those of other splits. The one that opened first keeps its id."""
        near = max([replay.state.near for replay in self._replays.values()], default=0)
        renamed: dict[str, str] = {}
        for entry in new if earlier else ():
            if entry.abandoned or entry.incident in renamed:
                continue
            begun = [other for other in earlier if other.first_step <= entry.symptom.last_step + near]
            if incident := incident_of(entry, begun, near):
                opened = min(other.raised_at_step for other in earlier if other.incident == incident)
                if entry.raised_at_step >= opened:
                    renamed[entry.incident] = incident
                else:
                    earlier[:] = [replace(e, incident=entry.incident) if e.incident == incident else e for e in earlier]
                    renamed[entry.incident] = entry.incident
        return [
            replace(entry, incident=renamed[entry.incident]) if entry.incident in renamed else entry for entry in new
        ]

    def _entry(self, conclusion: Conclusion) -> Entry:
        split, check, symptom = conclusion.split, conclusion.symptom.check, self._rulebook.rated(conclusion.symptom)
        since = symptom.raised_at_step if conclusion.since_step is None else conclusion.since_step
        own = identifier(self._rulebook.run, check, split, symptom.source, since)
        return Entry(
            id=own,
            incident=own,
            check=check,
            split=split,
            symptom=symptom,
            severity=symptom.severity,
            first_step=symptom.first_step,
            raised_at_step=symptom.raised_at_step,
            critical_at_step=symptom.raised_at_step if symptom.severity == "critical" else None,
            active=conclusion.active,
            provisional=conclusion.provisional,
        )
