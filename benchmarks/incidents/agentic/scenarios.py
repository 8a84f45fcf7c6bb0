"""The reference learner's scenarios, and further ones that turn its knobs. All labels are model-labelled."""

from functools import cache
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import NamedTuple

LEARNER = Path(__file__).resolve().parents[4] / "shared" / "cases" / "learner.py"

_DROP = ("reward_drop",)
_GRADER = (*_DROP, "no_learning_signal")
_POLICY = (*_DROP, "trainer_signal", "degeneration", "turn_collapse")


class Fault(NamedTuple):
    onset: int
    deadline: int
    leads: tuple[str, ...]


class Scenario(NamedTuple):
    name: str
    config: SimpleNamespace
    faults: tuple[Fault, ...] = ()


@cache
def learner():
    return SimpleNamespace(**run_path(str(LEARNER)))


def given():
    """Without the runs for which one page is defensible."""
    rl = learner()
    labels = {name: [table[name] for table in (rl.BROKEN, rl.SECOND) if name in table] for name in rl.RUNS}
    return [
        Scenario(name, config, tuple(Fault(*label) for label in labels[name]))
        for name, config in rl.RUNS.items()
        if name not in rl.GREY
    ]


def _broken(name, config, *faults):
    return Scenario(name, config, tuple(Fault(*fault) for fault in faults))


def further():
    """The checks were tuned on these too."""
    rl = learner()
    cfg, at, math, code, chat = rl.cfg, rl.at, rl.MATH, rl.CODE, rl.CHAT
    widening = at(30, gap=lambda step: 0.004 * 1.05 ** (step - 30))
    heating = at(50, ent_mult=lambda step: 1.04 ** (step - 50))
    return [
        Scenario("h_small_mix_8x4", cfg(8, 4, 400, [math(), code(), chat()], val=20, outcome=True)),
        Scenario("h_fast_64x8", cfg(64, 8, 70, [math(p=0.4, w=1.5, sd=1.0)], lr=0.12, val=10)),
        _broken("b_gap_widens_16x8", cfg(16, 8, 150, [math()], widening), (30, 95, ("trainer_signal",))),
        _broken("b_entropy_runs_16x8", cfg(16, 8, 130, [math()], heating), (50, 105, ("trainer_signal",))),
        _broken("b_shrinks_16x8", cfg(16, 8, 160, [math()], at(50, push_len=-0.025)), (50, 135, _POLICY)),
        _broken("b_shuffled_16x8", cfg(16, 8, 110, [chat()], at(70, judge={"*": "shuffled"})), (70, 85, _GRADER)),
        _broken("b_fifth_32x8", cfg(32, 8, 110, [math(p=0.5)], at(70, zero={"*": 0.2})), (70, 90, _DROP)),
        _broken("b_quits_16x8", cfg(16, 8, 130, [code()], at(60, push=(rl.QUIT, 0.2))), (60, 100, _POLICY)),
    ]


def held_out():
    """These were labelled before the checks were written, and first run once they were done."""
    rl = learner()
    cfg, at, math, code, chat, swe, search = rl.cfg, rl.at, rl.MATH, rl.CODE, rl.CHAT, rl.SWE, rl.SEARCH
    pair, mix = [search(), chat(lo=1, hi=5)], rl.MIX()
    twice = rl.both(at(40, none={"chat": 0.4}), at(70, zero={"search": 0.6}))
    stuck = at(60, sync=False)
    return [
        Scenario("h_pair_16x4", cfg(16, 4, 300, pair, val=20, format_bonus=0.1)),
        Scenario("h_async_mix_32x8", cfg(32, 8, 120, mix, inflight=3, burst="stop", outcome=True)),
        Scenario("h_costs_8x16", cfg(8, 16, 250, [code(lo=-1), math(lo=-1)], at(0, len_cost=0.02), spikes=0.05)),
        Scenario("h_dynamic_swe_16x8", cfg(16, 8, 80, [swe(p=0.2)], dynamic=True, limit=65536)),
        Scenario("h_tiny_4x4", cfg(4, 4, 600, [search()], lr=0.008, val=50)),
        Scenario("h_blocks_16x8", cfg(16, 8, 200, [math(n=600), code(n=600), chat(n=400)], order="blocks")),
        _broken("b_slide_mix_32x8", cfg(32, 8, 150, mix, at(50, damage=0.04)), (50, 115, _DROP)),
        _broken("b_cliff_8x8", cfg(8, 8, 160, [search()], at(120, 121, damage=2.5)), (120, 132, _POLICY)),
        _broken("b_third_16x8", cfg(16, 8, 130, [code(p=0.45)], at(90, template=0.33)), (90, 105, _DROP)),
        _broken("b_noise_pair_32x8", cfg(32, 8, 100, pair, at(70, judge={"chat": "noise"})), (70, 82, _GRADER)),
        _broken("b_half_8x8", cfg(8, 8, 140, [chat()], at(110, judge={"*": "half"})), (110, 116, _GRADER)),
        _broken("b_limit_16x8", cfg(16, 8, 90, [math()], at(60, limit=3000)), (60, 64, ("truncation",))),
        _broken("b_tool_8x8", cfg(8, 8, 130, pair, at(100, dead_tool="search")), (100, 104, ("tool_errors",))),
        _broken("b_nan_16x8", cfg(16, 8, 70, [math()], at(50, nan=True)), (50, 51, ("trainer_signal",))),
        _broken("b_outage_8x8", cfg(8, 8, 120, [swe()], at(80, 95, outage=0.2)), (80, 84, ("rollout_errors",))),
        _broken(
            "b_forgets_16x8", cfg(16, 8, 220, [math(w=1.0)], at(130, ent_bonus=0.05), lr=0.03), (130, 175, _POLICY)
        ),
        _broken(
            "b_stuck_async_16x8",
            cfg(16, 8, 120, [code()], stuck, inflight=3),
            (60, 80, ("staleness", "trainer_signal")),
        ),
        _broken(
            "b_loops_mix_16x8",
            cfg(16, 8, 130, mix, at(60, push=(rl.LOOP, 0.15)), limit=16384),
            (60, 110, ("degeneration", "truncation", "turn_limit")),
        ),
        _broken("b_twice_32x8", cfg(32, 8, 100, pair, twice), (40, 42, ("reward_missing",)), (70, 78, _DROP)),
    ]


SETS = {"given": given, "further": further, "held-out": held_out}


def entries_of(scenario, seed):
    run, entries = learner().Run(f"{scenario.name}@{seed}", scenario.config), []
    for step, split, groups, span, values, attempt in run.steps():
        entries += run.records(groups, step, split, span, attempt)
        if values:
            time = float(run.clock + 0.95 * span)
            entries.append({"event": "signals", "step": step, "values": values, "time": time, "attempt": attempt})
    return [entry | {"run": "run", "time": float(entry["time"])} for entry in entries], float(run.clock), None
