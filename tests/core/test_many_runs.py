"""Runs that are folded together get what each would get alone."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from rolloutwatch_core.aggregate.columns import Columns
from rolloutwatch_core.schema import limits
from tests.core.folding import NOW, Lane, records_of

RUNS = "a", "b", "c"
NAMES = st.sampled_from(["x", "y", "z", "w"])
SAMPLES = st.fixed_dictionaries(
    {"step": st.integers(0, 12)},
    optional={
        "attempt": NAMES,
        "split": st.sampled_from(["train", "val"]),
        "source": NAMES,
        "group": NAMES,
        "stop_reason": NAMES,
        "reward": st.sampled_from([0, 1, None]),
        "time": st.integers(0, 2000).map(lambda ago: NOW - ago),
        "extras": st.dictionaries(NAMES, st.integers(0, 3)),
        "tools": st.dictionaries(NAMES, st.just({"calls": 2, "errors": 1})),
    },
)
EVENTS = st.sampled_from(
    [
        {"event": "start", "step": 3},
        {"event": "signals", "step": 4, "values": {"kl": 1}},
        {"event": "config", "values": {"lr": 1}},
    ]
)
BATCHES = st.tuples(st.sampled_from(RUNS), st.lists(SAMPLES | EVENTS, min_size=1, max_size=6))


def outcome(commits, runs):
    lane, rows = Lane(options={"keeps_rows": True}), {run: [] for run in runs}
    for batches in commits:
        lane.send_records([record for run, own in batches if run in runs for record in records_of(own, run)])
        for batch in lane.partition.take_rows():
            columns = Columns.of([batch])
            labels = (columns.labels[name].at(slice(None)) for name in ("attempt", "source", "stop_reason"))
            rows[batch.run] += zip(columns["step"], columns["time"], *labels, strict=True)
    states = {run: lane.run_state(run) for run in runs if lane.monitor.view(run)}
    return {run: (lane.run(run), rows[run], one.window, one.launches, one.attempts) for run, one in states.items()}


@given(st.lists(st.lists(BATCHES, min_size=1, max_size=8), min_size=1, max_size=3))
def test_neighbours_change_nothing_even_at_the_caps(commits):
    with patch.dict(limits.MAX_NAMES, dict.fromkeys(["source", "stop_reason", "extra", "tool"], 2)):
        assert outcome(commits, RUNS) == {run: found for run in RUNS for found in outcome(commits, [run]).values()}
