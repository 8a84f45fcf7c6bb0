"""The values of the catalogue's metrics, from runs and from the pipeline."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import get_args

from rolloutwatch_core.aggregate.figures import by_percentile
from rolloutwatch_core.aggregate.totals import Totals
from rolloutwatch_core.checks.findings import Diagnosis
from rolloutwatch_core.formats.batch import LossReason
from rolloutwatch_core.query.feed_status import FeedStatus
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.state.records import Cursor
from rolloutwatch_core.state.run_state import RunState
from rolloutwatch_exporters.prometheus.metrics import TURN_BUCKETS, Metric

Labels = tuple[str, ...]
Series = tuple[Metric, Labels, float]


class Counters:
    """A file rewritten with fewer samples must not look like a restart: `increase` would count it all again."""

    def __init__(self) -> None:
        self._highest: dict[tuple[Metric, Labels], float] = {}

    def never_falling(self, series: Iterable[Series]) -> Iterator[Series]:
        highest = {}
        for metric, labels, value in series:
            if metric.kind != "gauge":
                highest[metric, labels] = max(value, self._highest.get((metric, labels), 0))
            yield metric, labels, highest.get((metric, labels), value)
        self._highest = highest


def run_series(run: str, state: RunState, now: float) -> Iterator[Series]:
    if state.last_sample is not None:
        yield Metric.LAST_SAMPLE_TIMESTAMP_SECONDS, (run,), state.last_sample.arrival
    yield Metric.ROLLOUTS_IN_FLIGHT, (run,), sum(pulse.heartbeat.running for pulse in state.live_pulses(now))
    # Zeros are exported, because `increase` cannot see a counter's first value.
    yield from _by_name(Metric.SAMPLES_LOST_TOTAL, (run,), dict.fromkeys(get_args(LossReason), 0) | state.lost)
    yield Metric.SAMPLES_REJECTED_TOTAL, (run,), state.rejected
    yield Metric.SAMPLES_DEDUPLICATED_TOTAL, (run,), state.duplicates
    yield from _by_name(Metric.FIELDS_INVALID_TOTAL, (run,), state.invalid)
    yield from _by_name(Metric.CAPPED_TOTAL, (run,), state.capped)
    for split, totals in state.totals.items():
        yield from _total_series((run, split), totals)
        yield from _window_series((run, split), state.recent(split, now), totals)


def _total_series(labels: Labels, totals: Totals) -> Iterator[Series]:
    yield Metric.SAMPLES_TOTAL, labels, totals.samples
    yield Metric.REWARDS_MISSING_TOTAL, labels, totals.missing
    yield Metric.REWARDS_DEFERRED_TOTAL, labels, totals.deferred
    yield Metric.ERRORS_TOTAL, labels, sum(totals.errors.values())
    yield from _by_name(Metric.ERROR_TYPES_TOTAL, labels, totals.errors)
    yield from _by_name(Metric.STOP_REASONS_TOTAL, labels, totals.stop_reasons)
    yield Metric.EMPTY_RESPONSES_TOTAL, labels, totals.empty
    yield Metric.DROPPED_TOTAL, labels, totals.dropped
    yield Metric.RESPONSE_TOKENS_TOTAL, labels, totals.response_tokens
    yield Metric.TOOL_CALLS_TOTAL, labels, totals.tool_calls
    yield Metric.TOOL_ERRORS_TOTAL, labels, totals.tool_errors
    turns = sorted(totals.turns)
    reached = [0, *accumulate(map(totals.turns.__getitem__, turns))]
    for bound in TURN_BUCKETS:
        yield Metric.TURNS, (*labels, f"{bound}.0"), reached[bisect_right(turns, bound)]
    for part, value in ("+Inf", reached[-1]), ("count", reached[-1]), ("sum", totals.turn_total):
        yield Metric.TURNS, (*labels, part), value


def _window_series(labels: Labels, recent: Totals, whole: Totals) -> Iterator[Series]:
    yield Metric.WINDOW_SAMPLES, labels, recent.samples
    yield Metric.WINDOW_REWARDS_MISSING, labels, recent.missing
    yield Metric.WINDOW_ERRORS, labels, sum(recent.errors.values())
    yield from _by_name(Metric.WINDOW_STOP_REASONS, labels, dict.fromkeys(whole.stop_reasons, 0) | recent.stop_reasons)
    if recent.turns:
        yield from _by_name(Metric.WINDOW_TURNS, labels, by_percentile(recent.turns))


def finding_series(run: str, diagnosis: Diagnosis) -> Iterator[Series]:
    alerting = {}
    for lead in diagnosis.findings:
        labels = run, lead.split or "", lead.check, lead.severity, lead.source or ""
        if lead.alerts:
            alerting[labels] = lead
        if lead.is_open:
            metric = Metric.INCIDENT if lead.alerts else Metric.ACKNOWLEDGED
            yield metric, (*labels, lead.subject or "", lead.incident), 1
    for labels, finding in alerting.items():
        yield Metric.FINDING, labels, 1
        yield Metric.FINDING_FIRST_STEP, labels, finding.first_step
        yield Metric.FINDING_AFFECTED, labels, finding.count
        yield Metric.FINDING_CONSIDERED, labels, finding.total
    yield from _by_name(Metric.CHECK_BLIND, (run,), dict.fromkeys(diagnosis.blind, 1))


def pipeline_series(monitor: Monitor, status: FeedStatus, is_fed: bool) -> Iterator[Series]:
    yield Metric.READY, (), status.ready
    yield Metric.FEED_UP, (), status.problem is None
    if not is_fed:
        yield Metric.FEED_DEAD, (), 1
    if not status.ready:
        return
    yield Metric.CONFIG_UP, (), monitor.config_problem is None
    yield Metric.STORE_UP, (), monitor.problem is None
    yield Metric.RUNS_CATCHING_UP, (), monitor.runs_catching_up
    rejected = Counter(status.rejected)
    if status.end_offsets is None:
        yield Metric.FILES_WAITING, (), status.files_waiting
    else:
        cursors = monitor.cursors()
        rejected.update(dict.fromkeys(("undecodable", "newer_format", "too_large"), 0))
        for cursor in cursors.values():
            rejected.update(cursor.rejected)
        for partition, end in status.end_offsets.items():
            cursor = cursors.get(partition, Cursor())
            yield Metric.LAG_RECORDS, (partition,), max(end - cursor.offset, 0)
            yield Metric.COMMITTED_OFFSET, (partition,), cursor.offset
            yield Metric.LAST_COMMIT_TIMESTAMP_SECONDS, (partition,), cursor.committed_at
        yield Metric.CAPPED_TOTAL, ("", "evicted_run"), sum(cursor.evicted for cursor in cursors.values())
        yield Metric.RECORDS_EXPIRED_TOTAL, (), sum(cursor.expired for cursor in cursors.values())
        yield Metric.TOPIC_RECREATIONS_TOTAL, (), sum(cursor.recreations for cursor in cursors.values())
    yield from _by_name(Metric.RECORDS_REJECTED_TOTAL, (), rejected)


def _by_name(metric: Metric, labels: Labels, values: Mapping[str, float]) -> Iterator[Series]:
    return ((metric, (*labels, name), value) for name, value in sorted(values.items()))
