from pathlib import Path

import pytest

from tests.adapters.kept import roles_in, starts_in, tasks_of
from tests.frameworks import pinned
from tests.frameworks.seen import finding, metrics_by_step, seen_by_framework
from tests.support import only_run

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(1800)]

ONE_LINE_HOOKS = "from rolloutwatch.adapters.agent_lightning_hooks import Hooks\n"
OWN_HOOKS = """
from agentlightning.hooks import RolloutHooks
from rolloutwatch.adapters.agent_lightning import watch

watch()

class Grader(RolloutHooks):
    def on_succeeded(self, rollout, events, store):
        store.add_event(rollout.rollout_id, next(iter(events)), "reward", {"value": 0.5, "source": "grader"})
"""


def drive(venv, driver, folder, *arguments):
    options = {"log_dir": folder / "log", "cwd": folder, "env": {"ROLLOUTWATCH_TRANSCRIPTS": "1"}}
    result = venv.run(Path(__file__).with_name(driver), *arguments, **options)
    return only_run(folder / "log") | {"log": folder / "log"}, seen_by_framework(result)


def assert_sources_agree(run, seen):
    [step] = run["steps"]
    assert (step["step"], step["split"], step["metrics"]["samples"]) == (7, "train", len(seen))
    assert starts_in(run["log"]) == [len(seen)]
    for rollout in seen:  # Those of one source are alike.
        metrics = step["sources"][rollout["source"]]
        assert metrics.get("reward/mean") == rollout["reward"]
        assert metrics["num_turn/max"] == len(rollout["tokens"])
        assert metrics.get("response_len/max", 0) == sum(rollout["tokens"])


@pytest.fixture(scope="module", params=[pinned.AGENT_LIGHTNING_0_2, pinned.AGENT_LIGHTNING_0_3], ids=["0.2", "0.3"])
def venv(request):
    return request.param


@pytest.fixture(scope="module")
def traced(venv, tmp_path_factory):
    scripts = ["[tool]", "[stream]", "[no-ids]", "[none]", "[raise]", "[emit]", "[http400]", "[timeout]", "[length]"]
    scripts += ["[parts]"] if venv is pinned.AGENT_LIGHTNING_0_3 else []
    return drive(venv, "drive_agent_lightning_0.py", tmp_path_factory.mktemp("traced"), "AgentOpsTracer", *scripts)


class TestReleasesWithSpans:
    def test_rewards_turns_and_tokens_are_the_trainers(self, traced):
        run, seen = traced
        assert (run["run"], run["finished"]) == ("sums", True)
        assert_sources_agree(run, seen)
        assert run["steps"][0]["sources"]["[emit]"]["reward/mean"] == 0.25  # The agent went on to return 1.0.

    def test_failures_and_stop_reasons_are_named(self, traced, venv):
        sources = traced[0]["steps"][0]["sources"]
        assert sources["[http400]"]["error/BadRequestError/count"] == 4
        assert sources["[timeout]"]["error/Timeout/count"] == 4
        assert sources["[raise]"]["error/count"] == 4
        assert sources["[length]"]["truncated_ratio"] == 1
        if venv is pinned.AGENT_LIGHTNING_0_3:
            assert sources["[parts]"]["extra/format/mean"] == 1

    def test_tasks_tools_timings_and_conversations_come_from_the_spans(self, traced):
        run, seen = traced
        metrics = run["steps"][0]["metrics"]
        assert list(tasks_of(run["log"]).values()) == [4] * (len(seen) // 4)
        assert (metrics["tool/add/calls"], metrics["timing/generate/mean"] > 0) == (4, True)
        assert "user assistant" in roles_in(run["log"])

    def test_empty_token_ids_name_streaming_only_where_it_is_the_cause(self, venv, tmp_path):
        run, _ = drive(venv, "drive_agent_lightning_0.py", tmp_path, "AgentOpsTracer", "[stream]", "[no-ids]")
        message = finding(run, "empty_responses")["message"]
        assert "In 4 of them the LLM calls used streaming" in message
        assert "In 4 of them the inference server returned no token ids" in message

    def test_a_returned_reward_that_the_trainer_never_sees_pages_once_and_says_why(self, venv, tmp_path):
        run, seen = drive(venv, "drive_agent_lightning_0.py", tmp_path, "OtelTracer", "fine", "fine")
        assert [rollout["reward"] for rollout in seen] == [None] * 8
        [missing] = run["findings"]
        assert (missing["check"], missing["severity"]) == ("reward_missing", "critical")
        assert "the reward span matched no LLM call" in missing["message"]


class TestReleasesWithEvents:
    def drive(self, folder, hooks, *arguments):
        (folder / "hooks.py").write_text(hooks)
        return drive(pinned.AGENT_LIGHTNING_1, "drive_agent_lightning_1.py", folder, "hooks.py", *arguments)

    @pytest.mark.parametrize(
        ("script", "check", "cause"),
        [
            ("[tool] [returns]", "reward_missing", "no_reward_event"),
            ("[no-ids]", "empty_responses", "no_token_ids"),
            ("[stream]", "rollout_errors", "streaming"),
        ],
    )
    def test_the_numbers_are_the_trainers_and_the_finding_names_the_cause(self, tmp_path, script, check, cause):
        run, seen = self.drive(tmp_path, ONE_LINE_HOOKS, "train", script, script)
        assert_sources_agree(run, seen)
        assert cause in finding(run, check)["message"]
        assert len({task for _, _, task in tasks_of(run["log"])} - {None}) == 1  # Both rows are the same.
        if "[tool]" in script:
            metrics = run["steps"][0]["metrics"]
            assert (metrics["tool/add/calls"], metrics["timing/generate/mean"] > 0) == (len(seen), True)
            assert roles_in(run["log"]) == {"user tool assistant"}

    def test_a_reward_from_the_users_own_hook_is_the_one_counted(self, tmp_path):
        run, seen = self.drive(tmp_path, OWN_HOOKS, "val", "fine", "[http400]")
        metrics = metrics_by_step(run)[7, "val"]
        assert {rollout["reward"] for rollout in seen} == {0.5, None}
        assert (metrics["samples"], metrics["error/count"]) == (2, 1)
        assert metrics["reward/mean"] == metrics["extra/grader/mean"] == 0.5

    def test_a_rollout_carried_over_counts_in_the_step_that_trains_on_it(self, tmp_path):
        run, _ = self.drive(tmp_path, ONE_LINE_HOOKS, "async", "fine", "fine")
        steps = metrics_by_step(run).items()
        assert [(step, each["samples"], each["staleness/max"]) for (step, _), each in steps] == [(7, 4, 0), (8, 4, 1)]
