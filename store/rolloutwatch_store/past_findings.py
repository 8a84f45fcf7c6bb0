"""Findings whose steps have expired. Other thresholds or another release cannot work them out again, so they stay."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from rolloutwatch_core.checks.findings import Finding

_MOST_INCIDENTS = 200


def begun_by(findings: Sequence[Finding], last_steps: Mapping[str, int], kept: Sequence[Finding]) -> list[Finding]:
    """The whole incidents that began by the given step of their split, or that were kept before."""
    ids, latest = {one.id for one in kept}, max(last_steps.values(), default=-1)
    incidents = dict.fromkeys(
        one.incident
        for one in findings
        if one.id in ids or one.first_step <= (latest if one.split is None else last_steps.get(one.split, -1))
    )
    chosen = set(list(incidents)[-_MOST_INCIDENTS:])
    return [one for one in findings if one.incident in chosen]


def with_past(findings: list[Finding], past: Sequence[Finding]) -> list[Finding]:
    """An incident that the checks still see keeps its ids and its onset. The others are added, as ended."""
    ids, incidents = {one.id for one in findings}, {one.incident for one in findings}
    lost = {one.incident for one in past} - {one.incident for one in past if one.id in ids} - incidents
    for old in [one for one in past if one.incident in lost and one.explained_by is None]:
        if heir := next((new for new in findings if _continues(new, old)), None):
            lost.remove(old.incident)
            lead = replace(heir, id=old.id, first_step=old.first_step, raised_at_step=old.raised_at_step)
            findings = [
                replace(lead if one is heir else one, incident=old.incident) if one.incident == heir.incident else one
                for one in findings
            ]
    return [replace(one, active=False, provisional=False) for one in past if one.incident in lost] + findings


def _continues(new: Finding, old: Finding) -> bool:
    is_alike = (new.check, new.split, new.source, new.abandoned) == (old.check, old.split, old.source, old.abandoned)
    return is_alike and new.explained_by is None and old.first_step <= new.first_step <= old.last_step + 1
