"""The fifteen checks, as the page, the alert rules and the docs describe them."""

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    meaning: str
    needs: str
    """The fields without which it is blind. Empty for a check that never is."""
    look_at: str
    can_be_critical: bool = False


CATALOGUE: dict[str, Check] = {
    check.name: check
    for check in (
        Check(
            "reward_missing",
            "Rollouts have no reward, or a stand-in for one",
            "",
            "Look at the grader's logs, and at how the reward reaches the trainer.",
            can_be_critical=True,
        ),
        Check(
            "rollout_errors",
            "Rollouts raised, whatever reward they carry",
            "",
            "Look at an example's traceback in its worker's log.",
            can_be_critical=True,
        ),
        Check(
            "empty_responses",
            "Rollouts have no response tokens",
            "response_tokens",
            "Look at what the inference server returns, and whether token ids reach the trainer.",
            can_be_critical=True,
        ),
        Check(
            "no_learning_signal",
            "Rewards no longer differ, so there is no advantage to learn from",
            "reward",
            "Score an example by hand: a grader that swallows errors looks just like a task that is too hard or easy.",
            can_be_critical=True,
        ),
        Check(
            "truncation",
            "Rollouts are cut off by a length limit",
            "stop_reason",
            "Read the end of an example, and compare the token limit with what the task needs.",
        ),
        Check(
            "turn_limit",
            "Rollouts run into the turn cap",
            "stop_reason",
            "Read an example's last turns for a tool call that repeats.",
        ),
        Check(
            "turn_collapse",
            "The policy takes far fewer turns, and earns no more for it",
            "turns",
            "Read an example: the policy may have stopped using its tools.",
        ),
        Check(
            "degeneration",
            "Responses became much longer, much shorter or repetitive",
            "response_tokens or repetitive",
            "Read an example, and look at entropy and KL around the first step.",
            can_be_critical=True,
        ),
        Check(
            "tool_errors",
            "Many tool calls fail",
            "tool_calls and tool_errors",
            "Look at the health of the sandbox or tool server, then at the format of the policy's calls.",
        ),
        Check(
            "suspect_success",
            "Rollouts that raised or said nothing get the top reward",
            "reward",
            "Look at what the grader returns when there is nothing to grade.",
        ),
        Check(
            "extras_missing",
            "A reward component that a source always sent is now often absent",
            "extras",
            "Look for a path through the reward function that returns other keys.",
        ),
        Check(
            "staleness",
            "Rollouts come from a policy too many steps old",
            "start_step",
            "Look at weight syncs to the inference servers, and at the depth of the rollout queue.",
        ),
        Check(
            "discarded",
            "Too many finished rollouts are dropped before training",
            "dropped",
            "Look at the filter that drops them, and at how far the trainer oversamples.",
        ),
        Check(
            "stalled",
            "The run has stopped producing samples",
            "time",
            "Look at whether the trainer, the collector and the inference servers are alive.",
        ),
        Check(
            "hung_rollouts",
            "Rollouts have run far longer than any normally does",
            "duration, and rollouts in flight from rollout() or heartbeats",
            "Take a stack dump of the worker, and give rollouts a timeout.",
        ),
    )
}
