import pytest

from rolloutwatch_store.rows import BadRequest, changes
from tests.rows.runs import bad_node, simulated


def told(answer):
    return [(change["dimension"], change["value"], change["measure"]) for change in answer["changes"]]


def test_a_steady_run_has_no_changes_even_when_siblings_share_a_fate(read):
    fates = [hash((group, 7)) // 8 % 2 for group in range(160)]
    ask = read(simulated(range(20), 64, lambda sample, _: {"reward": fates[sample["step"] * 8 + sample["group"]]}))
    answer = ask("why")
    assert (answer["steps"], answer["against"]["steps"], answer["changes"]) == ([10, 19], [0, 9], [])


def test_a_new_error_comes_first_and_its_filter_lists_its_rollouts(read):
    samples = simulated(range(20), 64, bad_node)
    ask, failed = read(samples), sum("error" in sample for sample in samples)
    first = ask("why", steps="10-19")["changes"][0]
    assert (first["dimension"], first["before"], first["after"]) == ("error", 0, pytest.approx(failed / 640))
    assert ask("rollouts", **first["filter"])["total"] == failed


def test_without_steps_it_explains_the_incident_although_that_is_over(read):
    answer = read(simulated(range(14), 128, bad_node) + simulated(range(14, 40), 128))("why")
    assert (answer["steps"], answer["against"]["steps"], told(answer)[0][0]) == ([10, 13], [6, 9], "error")
    assert "`rollout_errors`" in answer["notes"][0]


def two_sources(share_of_hard, easy_chance):
    def change(sample, rng):
        is_hard = sample["group"] < share_of_hard(sample["step"]) * 16
        chance = 0.1 if is_hard else easy_chance(sample["step"])
        return {"source": "hard" if is_hard else "easy", "reward": float(rng.random() < chance)}

    return simulated(range(20), 128, change)


def test_a_change_of_mix_is_told_from_a_change_within_a_source(read):
    mixed = read(two_sources(lambda step: 0.2 if step < 10 else 0.8, lambda _: 0.9))("why")
    assert told(mixed) == [("source", "easy", "share"), ("source", "hard", "share"), ("reward", None, "mean")]
    assert mixed["changes"][2]["cause"] == "mix"
    within = read(two_sources(lambda _: 0.5, lambda step: 0.9 if step < 10 else 0.3))("why")
    assert told(within) == [("source", "easy", "reward_mean"), ("reward", None, "mean")]
    assert within["changes"][1]["cause"] == "within"


def test_a_fall_that_an_easier_mix_hides_is_still_told(read):
    answer = read(two_sources(lambda step: 0.5 if step < 10 else 0.125, lambda step: 0.9 if step < 10 else 0.56))("why")
    assert ("source", "easy", "reward_mean") in told(answer)
    assert ("reward", None, "mean") not in told(answer)


def test_timings_tools_components_and_signals_are_compared(read):
    def change(sample, rng):
        later = sample["step"] >= 10
        tools = {"bash": {"calls": 2, "errors": int(later), "seconds": (1 + 3 * later) * rng.uniform(1, 2)}}
        return {"tools": tools, "timings": {"grade": 1 + 9 * later + rng.random()}, "extras": {"format": int(later)}}

    values = [{"kl": "NaN" if step == 15 else 0.1, "entropy": 1 / (1 + 9 * (step >= 10))} for step in range(20)]
    signals = [{"event": "signals", "step": step, "values": own} for step, own in enumerate(values)]
    answer = read(simulated(range(20), 32, change) + signals)("why", steps="10-19")
    assert (told(answer)[0], answer["changes"][0]["after"]) == (("signal", "kl", "mean"), "NaN")
    assert set(told(answer)[1:]) == {
        ("tool", "bash", "error_ratio"),
        ("tool", "bash", "seconds_per_call"),
        ("timing", "grade", "mean"),
        ("extra", "format", "mean"),
        ("signal", "entropy", "mean"),
    }


def test_two_runs_are_compared_at_the_same_steps(read):
    ask = read(simulated(range(6), run="a", turns=2) + simulated(range(9), run="b", seed=1))
    answer = ask("why", steps="3-5", against_run="b")
    assert (answer["against"], told(answer)) == ({"run": "b", "steps": [3, 5]}, [("turns", None, "mean")])
    assert answer["changes"][0]["after"] == 2


def test_a_long_range_is_sampled_and_says_so(read, monkeypatch):
    monkeypatch.setattr(changes, "_MOST_ROWS", 520)
    answer = read(simulated(range(60), 64, lambda sample, _: {"turns": 2} if sample["step"] >= 30 else {}))(
        "why", steps="30-59"
    )
    assert (told(answer), answer["samples"]) == ([("turns", None, "mean")], {"before": 1920, "after": 1920})
    assert "estimated from a sample" in answer["notes"][0]


@pytest.mark.parametrize(("steps", "message"), [("0-2", "no steps come before"), ("50-60", "its steps are 0–4")])
def test_steps_that_cannot_be_compared_get_a_message(read, steps, message):
    with pytest.raises(BadRequest, match=message):
        read(simulated(range(5), 8))("why", steps=steps)


@pytest.mark.parametrize(
    ("case", "steps", "change"),
    [
        ("hack-64-0-200", "50-70", ("tool", "edit_tests", "used_ratio")),
        ("hack-64-0-200", "", ("tool", "edit_tests", "used_ratio")),
        ("tool_outage-64-0-230", "150-155", ("tool", "hint", "error_ratio")),
        ("grader_zero-64-0-200", "150-160", ("source", "guess32", "reward_mean")),
    ],
)
def test_what_was_done_to_a_real_learner_comes_first(read, shared, case, steps, change):
    assert told(read(shared / f"cases/learners/{case}.jsonl.gz")("why", steps=steps))[0] == change
