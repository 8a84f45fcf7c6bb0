"""Runs real runners of Agent Lightning 0.2 or 0.3 against its real daemon: `... TRACER SCRIPT...`.

verl, torch and Ray are stand-ins, and the model is simulated. It prints the trainer's view of each rollout as JSON.
"""

import asyncio
import json
import os
import pickle
import sys
import types
from unittest.mock import MagicMock

from tests.frameworks.fake_model import fake_model
from tests.frameworks.loopback import stay_on_loopback
from tests.services.process import free_port

stay_on_loopback()

import agentlightning as agl  # noqa: E402
import openai  # noqa: E402

from rolloutwatch.adapters.agent_lightning import watch  # noqa: E402

STEP = 7
ROLLOUTS_OF_A_TASK = 4


class Agent(agl.LitAgent):
    async def rollout_async(self, task, resources, rollout):
        script = task["script"]
        if "[no-call]" not in script:
            response = await openai.AsyncOpenAI(max_retries=0).chat.completions.create(
                model="fake", messages=[{"role": "user", "content": script}], stream="[stream]" in script
            )
            if "[stream]" in script:
                assert [chunk async for chunk in response]
        if "[emit]" in script:
            agl.emit_reward(0.25)
        if "[parts]" in script:
            agl.emit_reward({"total": 0.5, "format": 1.0}, primary_key="total")
        if "[raise]" in script:
            raise ValueError("no such tool")
        return None if "[none]" in script else 1.0


def import_trainer_without_verl():
    class RayPPOTrainer:
        def __init__(self, config):
            self.config = config

    verl = "verl verl.protocol verl.trainer.ppo.core_algos verl.trainer.ppo.metric_utils verl.utils.metric"
    for (
        name
    ) in f"{verl} verl.trainer.ppo.ray_trainer verl.utils.tracking codetiming omegaconf tensordict torch".split():
        sys.modules[name] = MagicMock(RayPPOTrainer=RayPPOTrainer)
    package = sys.modules["agentlightning.verl"] = types.ModuleType("agentlightning.verl")
    package.__path__ = [f"{agl.__path__[0]}/verl"]
    from agentlightning.verl.daemon import AgentModeDaemon
    from agentlightning.verl.trainer import AgentLightningTrainer

    del sys.modules["torch"]
    return AgentLightningTrainer, AgentModeDaemon


def start_trainer(store):
    """In the order of a real launch: the driver sends the adapter to an actor, which alone has the daemon."""
    driver = agl.Trainer(tracer=agl.OtelTracer(), store=store)
    watch(driver)
    sent = pickle.dumps(driver.adapter)
    del os.environ["ROLLOUTWATCH_DIR"]
    trainer_class, daemon_class = import_trainer_without_verl()
    trainer_class.fit = lambda _: None
    adapter = pickle.loads(sent)
    newer = {} if agl.__version__ < "0.3" else {"daemon_cls": daemon_class}
    trainer = trainer_class(store, None, adapter, config={"trainer": {"experiment_name": "sums"}}, **newer)
    trainer.global_steps = STEP
    proxy = MagicMock(as_resource=lambda **_: agl.LLM(endpoint=os.environ["OPENAI_BASE_URL"], model="fake"))
    daemon = daemon_class(None, ROLLOUTS_OF_A_TASK, {}, None, 1, 0, store=store, llm_proxy=proxy, adapter=adapter)
    return trainer, daemon


async def main(tracer, scripts):
    store = agl.InMemoryLightningStore()
    runner = agl.LitAgentRunner(tracer)
    runner.init(Agent())
    runner.init_worker(0, store)
    trainer, daemon = start_trainer(store)
    await daemon._async_set_up({"script": scripts, "data_source": scripts}, [])
    while rollout := await store.dequeue_rollout():
        if "[timeout]" in rollout.input["script"]:
            await store.update_attempt(rollout.rollout_id, rollout.attempt.attempt_id, status="timeout")
        else:
            await runner._step_impl(rollout)
    for rollout in await store.query_rollouts():
        result = await daemon._validate_data_v1(rollout)
        tokens = [len(triplet.response["token_ids"]) for triplet in result.triplets]
        print("SEEN", json.dumps({"source": rollout.input["script"], "reward": result.final_reward, "tokens": tokens}))
    trainer.fit()
    runner.teardown_worker(0)
    runner.teardown()


if __name__ == "__main__":
    with fake_model() as os.environ["OPENAI_BASE_URL"]:
        tracer = getattr(agl, sys.argv[1])()
        if manager := getattr(tracer, "_agentops_server_manager", None):
            manager.server_port = free_port()  # Its own search binds every interface.
        asyncio.run(main(tracer, sys.argv[2:]))
