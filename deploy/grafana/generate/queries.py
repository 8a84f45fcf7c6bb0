"""PromQL that stays right with several exporter replicas."""

from rolloutwatch_exporters.prometheus.metrics import Metric

# Raw strings, because Grafana's own escaping of quotes differs between versions and is wrong in some.
RUN = "run=`${run:raw}`"
SPLIT = "split=`${split:raw}`"
PLACEHOLDER = "none"

_MAY_VANISH = {
    Metric.STEP_STOP_REASONS,
    Metric.STEP_REWARD_MEAN,
    Metric.STEP_FLAT_GROUPS_RATIO,
    Metric.STEP_RESPONSE_TOKENS_MEAN,
    Metric.STEP_GROUP_REWARD_STD,
    Metric.STEP_IDLE_RATIO,
    Metric.STEP_TIMING_MEAN_SECONDS,
    Metric.STEP_TOOL_ERROR_RATIO,
    Metric.STEP_TOOL_USED_RATIO,
    Metric.STEP_SIGNAL,
}
"""A step that is redone may lack series that it had before, which `last_over_time` would go on showing."""


def select(metric: Metric, *matchers: str) -> str:
    return metric.full_name + ("{" + ", ".join(matchers) + "}" if matchers else "")


def current(metric: Metric, *matchers: str, by: str = "") -> str:
    """One replica's worth, from those that can read their feed: one that is cut off serves old numbers."""
    return f"max by ({by}) ({select(metric, *matchers)} unless on (job, instance) {select(Metric.FEED_UP)} == 0)"


def per_second(metric: Metric, *matchers: str, by: str = "") -> str:
    return f"max by ({by}) (rate({select(metric, *matchers)}[$__rate_interval]))"


def percent(part: str, whole: str) -> str:
    return f"100 * {part} / ({whole} > 0)"


def history(metric: Metric, label: str | None = None) -> str:
    """Each step's final value within the time range, although only the recent steps are exported at any moment.

    It comes from the replica that saw most of the step, since one that died or was cut off has the mean of half a step.
    """
    series, samples = select(metric, RUN, SPLIT), select(Metric.STEP_SAMPLES, RUN, SPLIT)
    lines = [f"last_over_time({series}[$__range])"]
    if metric is not Metric.STEP_SAMPLES:
        lines.append(f"and on (job, instance, step) topk by (step) (1, last_over_time({samples}[$__range]))")
    if metric in _MAY_VANISH:
        lines += [f"unless {_last_seen(series)}", f"  < on (job, instance, step) group_left {_last_seen(samples)}"]
    return "\n  ".join([f"max by ({', '.join(filter(None, ('step', label)))}) (", *lines]) + "\n)"


def _last_seen(series: str) -> str:
    return f"max_over_time((0 * {series} + time())[$__range:$__interval])"


def columns(queries: dict[str, str]) -> str:
    """Several queries as one, told apart by the label `column`."""
    return "\nor ".join(f'label_replace({query}, "column", "{name}", "", "")' for name, query in queries.items())


def or_placeholder(query: str, *labels: str) -> str:
    """If the query gives nothing, one series that has `PLACEHOLDER` for each of these labels."""
    series = "vector(0)"
    for label in labels:
        series = f'label_replace({series}, "{label}", "{PLACEHOLDER}", "", "")'
    return f"{query}\nor on () {series}"
