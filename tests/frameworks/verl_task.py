"""A simulated task, in the forms that verl loads by path: a reward function and an agent loop."""

from verl.experimental.agent_loop.tool_agent_loop import ToolAgentLoop


def compute_score(data_source, solution_str, ground_truth, extra_info=None, **_):
    if ground_truth == "grader raises":
        raise TimeoutError("simulated grader timeout")
    if ground_truth == "grader gives None":
        return {"score": None}
    correct = solution_str.endswith(ground_truth)
    if data_source == "code":
        return {"score": float(correct), "tests_passed": 3}
    return {"score": float(correct), "acc": correct, "pred": solution_str[-1:]}


class TwoOutputs(ToolAgentLoop):
    """As an agent that starts a fresh context halfway."""

    async def run(self, sampling_params, **row):
        return [await super().run(sampling_params, **row), await super().run(sampling_params, **row)]
