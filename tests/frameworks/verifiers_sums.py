"""A taskset and a harness for verifiers. Words in each prompt choose how its rollout goes."""

import httpx
import verifiers.v1 as vf
from verifiers.v1.configs.harness import HarnessConfig
from verifiers.v1.harness import Harness
from verifiers.v1.runtimes import ProgramResult

from rolloutwatch.adapters.verifiers import watch

__all__ = ["ChatHarness", "SumsTaskset"]

watch(step=lambda: 3)


class SumsTask(vf.Task[vf.TaskData]):
    @vf.reward(weight=0.5)
    async def correct(self, trace: vf.Trace) -> float:
        if "[grader]" in self.data.prompt:
            raise ValueError("the judge is down")
        return float("[length]" not in self.data.prompt)

    @vf.reward(weight=2.0)
    async def polite(self, trace: vf.Trace) -> float:
        return 0.125


class SumsTaskset(vf.Taskset[SumsTask, vf.TasksetConfig]):
    def load(self) -> list[SumsTask]:
        scripts = ["", "[tool]", "[length]", "[http400]", "[grader]"]
        return [SumsTask(vf.TaskData(prompt=f"2 + 2? {script}"), self.config.task) for script in scripts]


class ChatHarness(Harness[HarnessConfig]):
    """The built-in ones install a program first."""

    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data, **_):
        messages = [{"role": "user", "content": data.prompt}]
        async with httpx.AsyncClient(base_url=endpoint, headers={"Authorization": f"Bearer {secret}"}) as client:
            while True:
                response = await client.post("chat/completions", json={"model": ctx.model, "messages": messages})
                if response.is_error:
                    return ProgramResult(1, "", response.text)
                messages.append(response.json()["choices"][0]["message"])
                if not messages[-1].get("tool_calls"):
                    return ProgramResult(0, "", "")
                messages.append({"role": "tool", "tool_call_id": "call-1", "content": "4"})
