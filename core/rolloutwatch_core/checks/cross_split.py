"""What one split's findings come to in the light of the other splits."""

from rolloutwatch_core.checks.engine.rule import Present
from rolloutwatch_core.checks.incidents import Entry
from rolloutwatch_core.checks.split_state import SplitState

_FAILED = 0.1


def reviewed(entries: list[Entry], states: dict[str, SplitState], present: Present) -> list[Entry]:
    training = [state for split, state in states.items() if split in present.training and state.last_steps]
    validation = [state for split, state in states.items() if split not in present.training]
    kept = []
    for entry in entries:
        if entry.check == "validation_gap" and training and not present.state.finished:
            # One round of validation may show a fall before training has had the steps to, and both are one page.
            reached = max(next(reversed(state.last_steps.values())) for state in training)
            if entry.active and reached < entry.symptom.first_step + training[0].near // 3:
                continue
        if entry.check != "saturated" or not any(_belies(state, entry) for state in validation):
            kept.append(entry)
    return kept


def _belies(validation: SplitState, success: Entry) -> bool:
    """Tasks are not learned while their validation is at the floor, or has fallen."""
    sources = success.symptom.sources & validation.learning.keys() or validation.learning.keys()
    scores = [validation.learning[source].score for source in sources]
    at_floor = [
        score.high <= 0 == score.low or score.scale.success(score.recent) <= _FAILED
        for score in scores
        if score.recent.groups
    ]
    gaps = [one for one in validation.entries if one.check == "validation_gap" and one.active]
    return (bool(at_floor) and all(at_floor)) or any(not one.symptom.sources.isdisjoint(sources) for one in gaps)
