"""PromQL that stays right with several exporter replicas."""

from rolloutwatch_exporters.catalogue import Metric

# Raw strings, because Grafana's own escaping of quotes differs between versions and is wrong in some.
RUN = "run=`${run:raw}`"
SPLIT = "split=`${split:raw}`"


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

    A series that ended while its step was still exported is left out: it is a dead replica's view of half a step, or
    a stop reason that the step no longer has since it was redone.
    """
    series, samples = select(metric, RUN, SPLIT), select(Metric.STEP_SAMPLES, RUN, SPLIT)
    return (
        f"max by ({', '.join(filter(None, ('step', label)))}) (\n"
        f"  last_over_time({series}[$__range])\n"
        f"  unless {_last_seen(series)}\n"
        f"    < on (step) group_left max by (step) ({_last_seen(samples)})\n"
        ")"
    )


def _last_seen(series: str) -> str:
    return f"max_over_time((0 * {series} + time())[$__range:$__interval])"


def columns(queries: dict[str, str]) -> str:
    """Several queries as one, told apart by the label `column`."""
    return "\nor ".join(f'label_replace({query}, "column", "{name}", "", "")' for name, query in queries.items())
