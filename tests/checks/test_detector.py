"""Properties of the history and of the detector, on seeded random series."""

import random

import numpy as np
import pytest

from benchmarks.incidents.curves import CURVES, entries_of
from rolloutwatch_core.checks.engine.history import History
from rolloutwatch_core.checks.engine.series import single
from rolloutwatch_core.checks.engine.track import Track
from tests.checks.runs import pages, report
from tests.checks.test_learning import run_of, switch

KEY = "series", "", ""


def test_blocks_are_few_and_hold_the_exact_sums_of_their_steps():
    rng, history, values = random.Random(0), History().with_series({KEY: None}), []
    for step in range(1200):
        values.append(rng.randrange(10))
        history = history.after(step, {KEY: single(values[-1])}, (), True)
        totals = [sum(values[block.first_step : block.last_step + 1]) for block in history.blocks]
        assert history.sums()[1, :, 0].tolist() == totals
        assert len(history.blocks) <= 32
    assert [block.last_step + 1 for block in history.blocks[1:]] == [block.first_step for block in history.blocks[:-1]]
    assert history.blocks[-1].first_step < 1200 - 380


@pytest.mark.parametrize(("shape", "is_abrupt"), [([1] * 10, True), (range(10, 0, -1), False)], ids=["cliff", "slope"])
def test_an_onset_is_fitted(shape, is_abrupt):
    moved = np.array([*shape, *[0] * 20], float)
    assert Track(np.ones(30), np.ones(30), moved, np.full(30, 100.0)).onset(30) == (10, is_abrupt)


def test_a_trend_is_no_wandering():
    def wander(moved):
        return Track(np.ones(30), np.ones(30), moved, np.full(30, 1e4)).wander(0)

    assert wander(np.arange(30.0)) == wander(-np.arange(30.0)) == pytest.approx(0, abs=1e-6)
    assert wander(np.arange(30) // 5 % 2 * 0.2) > 0.005


@pytest.mark.parametrize("seed", range(3))
def test_the_unit_of_the_reward_changes_nothing(seed):
    rng, samples = random.Random(seed), run_of(switch(25, 0.7, 0.3), 35, source=f"s{seed}")
    scale = 10 ** rng.uniform(0, 6)
    scaled = [one | {"reward": scale * one["reward"]} for one in samples]
    [plain], [other] = report(samples), report(scaled)
    assert (plain.first_step, plain.raised_at_step) == (other.first_step, other.raised_at_step)


def test_asking_for_fewer_false_pages_asks_for_more_evidence():
    samples = run_of(switch(30, 0.7, 0.45), 90, size=16)
    [soon], [late] = (report(samples, f"findings.false_pages = {rate}") for rate in (10, 0.01))
    assert soon.raised_at_step < late.raised_at_step


@pytest.mark.slow
@pytest.mark.parametrize("name", CURVES)
def test_a_real_healthy_curve_gets_no_page(shared, name):
    entries = entries_of(shared / "real" / "curves", name)
    assert len(entries) >= 200
    assert pages(report(entries)) == []
