"""Metrics of samples in hand, with no monitor."""

from collections.abc import Iterable
from contextlib import suppress

from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.schema.sample import DEFAULT_RUN, Rejected, fields_of, parse_sample
from rolloutwatch_core.schema.stop_classes import StopClasses


def step_metrics(samples: Iterable[object], stop_classes: StopClasses | None = None) -> dict[str, float]:
    """The metrics of docs/metrics.md for mappings or objects, ready for `wandb.log`.

    It needs no `init` and changes nothing. A sample with an invalid step is left out, as it is everywhere.
    """
    # Imported here, so that workers that only emit never load numpy on our account.
    import numpy as np

    from rolloutwatch_core.aggregate.columns import Columns
    from rolloutwatch_core.aggregate.fold import Fold
    from rolloutwatch_core.aggregate.metrics import metrics_of
    from rolloutwatch_core.aggregate.names import Names, cap_names
    from rolloutwatch_core.aggregate.summary import Summary

    batcher = Batcher()
    for thing in samples:
        with suppress(Rejected):
            batcher.add(parse_sample(fields_of(thing)), DEFAULT_RUN)
    if not (batches := batcher.take_all()):
        return {}
    columns = Columns.of(batches)
    cap_names(columns, runs := np.zeros(len(columns), int), [Names()])
    summary = sum((summary.closed() for summary in Fold(columns, runs).summaries()[0].values()), Summary())
    return metrics_of(summary.total(), stop_classes or StopClasses())
