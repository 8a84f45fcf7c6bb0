import asyncio
import importlib
import sys
from types import SimpleNamespace

import pytest

import rolloutwatch
from rolloutwatch.adapters import slime
from tests.adapters.slime_shapes import Sample, Status, Trainer, arguments, group_of, load, rollout_module
from tests.readers.dumps import metrics_by_step
from tests.support import emitted


@pytest.fixture
def make_trainer(log_dir, monkeypatch):
    importlib.reload(slime)
    module = rollout_module()
    monkeypatch.setitem(sys.modules, "slime.rollout.sglang_rollout", module)

    def make(generate=None, **options):
        trainer = Trainer(module, arguments(**options), generate, slime.on_sample)
        monkeypatch.setitem(sys.modules, "slime.rollout.sample_hooks", CurrentStep(trainer))
        return trainer

    return make


class CurrentStep:
    def __init__(self, trainer):
        self._trainer = trainer

    @property
    def _current_rollout_id(self):
        return self._trainer.step


@pytest.fixture
def steps(log_dir):
    return lambda: metrics_by_step(emitted(log_dir))


def varies(group):
    return len({sample.reward for sample in group}) > 1


def test_a_sample_is_reported_mid_step_with_the_reward_that_came_after_the_hook(make_trainer, steps):
    make_trainer().finish_group(group_of(0, 1.0, 0.0))
    step = steps()["train", 0]
    assert (step["samples"], step["reward/mean"], step["reward/missing/count"]) == (2, 0.5, 0)
    assert "duration/mean" not in step


def test_a_sample_that_every_hook_sees_counts_once(make_trainer, steps):
    trainer = make_trainer(slime.generate)
    for step in range(2):
        group = trainer.finish_group(group_of(step, 1.0, 0.0))
        trainer.judge(group)
        assert trainer.log(group) is False
    assert [step["samples"] for step in steps().values()] == [2, 2]


def test_none_and_a_raising_grader_show_at_once_even_with_a_filter(make_trainer, steps):
    failure = TimeoutError("grader")
    results = make_trainer(dynamic_sampling_filter_path="theirs").finish_group(group_of(0, None, failure, 1.0))
    step = steps()["train", 0]
    assert (step["samples"], step["reward/missing/count"], step["error/TimeoutError/count"]) == (2, 2, 1)
    assert results[1] is failure


def test_a_watched_generate_function_shows_its_exceptions(make_trainer, steps):
    @slime.watched
    async def generate(args, sample, sampling_params):
        raise ConnectionError("sandbox")

    [result] = make_trainer(generate).finish_group(group_of(0, 1.0))
    assert isinstance(result, ConnectionError)
    assert steps()["train", 0]["error/ConnectionError/count"] == 1


def test_filtered_groups_are_dropped_without_waiting_for_a_step_that_may_never_end(make_trainer, steps):
    trainer = make_trainer(dynamic_sampling_filter_path="theirs")
    groups = [trainer.finish_group(group_of(n, *labels)) for n, labels in enumerate([(0, 0), (0, 1), (1, 1)])]
    assert [trainer.judge(group, varies) for group in groups] == [False, True, False]
    assert (steps()["train", 0]["samples"], steps()["train", 0]["dropped/count"]) == (6, 4)
    trainer.log(groups[1])
    assert steps()["train", 0]["samples"] == 6


def test_oversampling_drops_the_surplus_and_the_aborted_without_a_finding(make_trainer, log_dir):
    trainer = make_trainer(rollout_batch_size=1, over_sampling_batch_size=3)
    kept, surplus = (trainer.finish_group(group_of(n, 0, 1)) for n in range(2))
    trainer.judge(kept)
    trainer.judge(surplus)
    trainer.finish_group(group_of(2, *[1] * 16, status=Status.ABORTED, response_length=0))
    trainer.log(kept)
    run = emitted(log_dir)
    step = metrics_by_step(run)["train", 0]
    assert (step["samples"], step["dropped/count"], step["stop_reason/aborted/count"]) == (20, 18, 16)
    assert run["findings"] == []


def test_a_partial_rollout_counts_once_in_the_step_that_trains_on_it(make_trainer, steps):
    trainer = make_trainer(partial_rollout=True)
    group = trainer.finish_group(group_of(0, 1, 0, status=Status.ABORTED, metadata={"start_rollout_id": 0}))
    trainer.log()
    for sample in group:
        sample.status = Status.COMPLETED
    trainer.judge(trainer.finish_group(group))
    trainer.log(group)
    assert {key: (step["samples"], step["staleness/max"]) for key, step in steps().items()} == {("train", 1): (2, 1)}


def test_a_group_reward_is_waited_for(make_trainer, steps):
    trainer = make_trainer(group_rm=True)
    trainer.judge(trainer.finish_group(group_of(0, 1, 0)))
    trainer.finish_group([*group_of(1, 1), Sample(101, 1, status=Status.ABORTED)])
    trainer.log()
    step = steps()["train", 0]
    assert (step["reward/mean"], step["reward/missing/count"], step["reward/deferred/count"]) == (0.5, 0, 2)


@pytest.mark.parametrize("watched", [False, True])
def test_an_episode_split_into_samples_counts_each_once(make_trainer, steps, watched):
    async def generate(args, sample, sampling_params):
        return [Sample(sample.index, 0), Sample(sample.index, 0), Sample(900, 0)]

    trainer = make_trainer(slime.watched(generate) if watched else generate)
    [samples] = trainer.finish_group(group_of(0, 1))
    assert steps()["train", 0]["samples"] == 3
    trainer.log(samples)
    assert steps()["train", 0]["samples"] == 3


def test_a_cancelled_task_is_no_error(make_trainer, steps):
    make_trainer().finish_group(group_of(0, asyncio.CancelledError()))
    step = steps()["train", 0]
    assert (step["error/count"], step["reward/missing/count"], step["dropped/count"]) == (0, 0, 1)


def test_evaluation_is_reported_once_under_its_data_sets_name(make_trainer, log_dir):
    trainer = make_trainer(slime.generate, eval_datasets=[SimpleNamespace(name="aime", n_samples_per_eval_prompt=2)])
    samples = trainer.finish_group([Sample(n, label=n // 2) for n in range(4)], evaluation=True)
    trainer.finish_group([Sample(4, label=KeyError("answer"))], evaluation=True)
    load(trainer.args.custom_eval_rollout_log_function_path)(0, trainer.args, {"aime": {"samples": samples}}, None)
    [step] = emitted(log_dir)["steps"]
    assert (step["split"], step["metrics"]["samples"], step["metrics"]["error/count"]) == ("val", 5, 1)
    assert step["sources"]["aime"]["group/zero_variance/count"] == 2


def their_log_hook(rollout_id, args, samples, extra_metrics, rollout_time):
    args.seen = len(samples)
    slime.log_rollout(rollout_id, args, samples, extra_metrics, rollout_time)
    return True


def test_the_users_log_hook_is_still_called_and_still_decides(make_trainer, steps):
    trainer = make_trainer(custom_rollout_log_function_path=f"{__name__}.their_log_hook")
    assert trainer.log(trainer.finish_group(group_of(0, 1, 0))) is True
    assert (trainer.args.seen, steps()["train", 0]["samples"]) == (2, 2)


def test_status_rounds_source_and_masks_become_fields(make_trainer, log_dir):
    samples = [
        Sample(reward=1, status=Status.TRUNCATED, loss_mask=[1, 0, 1], metadata={"round_number": 4}),
        Sample(reward=0, loss_mask=[0, 0, 0], metadata={"source_name": "swe"}),
        Sample(reward=0, status=Status.ABORTED, remove_sample=True, metadata={"abort_reason": "timeout: 900 s"}),
    ]
    slime.log_rollout(0, arguments(), samples, {}, 1.0)
    [step] = emitted(log_dir)["steps"]
    names = "truncated_ratio", "num_turn/max", "response_len/min", "dropped/count", "error/timeout/count"
    assert [step["metrics"][name] for name in names] == [1 / 3, 4, 2, 2, 1]
    assert list(step["sources"]) == ["swe"]


def test_the_run_is_named_for_the_experiment_and_finishes_with_its_last_step(make_trainer, log_dir):
    rolloutwatch.init(dir=log_dir, run="")
    args = arguments(wandb_group="qwen-dapo", num_rollout=2)
    slime.log_rollout(0, args, [Sample(reward=1)], {}, 1.0)
    assert (emitted(log_dir)["run"], emitted(log_dir)["finished"]) == ("qwen-dapo", False)
    slime.log_rollout(1, args, [Sample(reward=1)], {}, 1.0)
    assert emitted(log_dir)["finished"]
