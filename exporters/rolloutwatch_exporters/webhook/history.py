"""Tells news from history, for incidents that have never been posted."""

from rolloutwatch_core.runs.views import RunView
from rolloutwatch_exporters.webhook.memory import WatchedRun

SLACK_SECONDS = 600
"""A sample may have arrived this long before the look that first shows it."""
_LIVE_SECONDS = 1800
"""A run that was heard from this recently is live, and times that are this recent are fresh."""
_COPY_SECONDS = 5
"""What comes this soon after a run's appearance may be the rest of a copy."""
_BEGINNING_STEPS = 3


def first_seen(view: RunView, now: float, watched_until: float | None, *, from_files: bool) -> WatchedRun:
    """For a run that the memory does not know. `from_files` is for one that appeared in a folder as we watched."""
    if watched_until is None:
        return WatchedRun(now)
    times = [time for steps in view.timelines.values() if steps and (time := steps[-1].time) is not None]
    if max(times) < view.state.last_arrival - _LIVE_SECONDS if times else from_files:
        return WatchedRun(now + _COPY_SECONDS, may_be_copy=True)
    return WatchedRun(watched_until - SLACK_SECONDS)


def is_live(run: WatchedRun, view: RunView, now: float) -> bool:
    """Whether an open incident is worth a page. One that is not stays unposted, in case that its run goes on."""
    arrival = view.state.last_arrival
    if arrival > run.since:
        return True
    if view.state.finished or arrival < run.since - _LIVE_SECONDS or now < run.since:
        return False
    return not run.may_be_copy or all(len(steps) <= _BEGINNING_STEPS for steps in view.timelines.values())
