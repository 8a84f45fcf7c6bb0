"""Runs the real server, controller and rollout manager of Agent Lightning 1.x: `... HOOKS_FILE MODE SCRIPT...`.

The model is simulated. It prints the trainer's view of each rollout as JSON.
"""

import json
import sys
from pathlib import Path

from agentlightning.hooks import load_hooks
from agentlightning.verl.agl_rollout_manager import AglAsyncRolloutManager, AglRolloutManager

from tests.frameworks.fake_model import fake_model
from tests.frameworks.loopback import stay_on_loopback
from tests.services.process import Process, free_port, wait_until
from tests.services.web import answers

STEP = 7
ROLLOUTS_OF_A_TASK = 4


def roll_out(url, model_url, hooks, mode, scripts):
    def manager(kind, step):
        made = kind(
            agl_base_url=url,
            agl_key="test",
            model="org/fake",
            step=step,
            train_rollout_n=ROLLOUTS_OF_A_TASK,
            poll_interval_seconds=0.05,
            hooks=hooks,
            local_agent_class="tests.frameworks.agent_lightning_agent:Agent",
            local_env_map={"SCRIPT": "input.data_source"},
        )
        made.register_model([model_url])
        return made

    data = {"data_source": scripts}
    if mode != "async":
        return manager(AglRolloutManager, STEP).enqueue_and_wait_until_completed(data, is_train=mode == "train")
    completed, carried = [], []
    for step, tasks in (STEP, data), (STEP + 1, {}):
        done, carried = manager(AglAsyncRolloutManager, step).enqueue_and_wait_until_group_completed(
            tasks, carried, is_train=True, target_finished_group_num=1
        )
        completed += done
    return completed


def main(hooks_file, mode, *scripts):
    hooks = load_hooks(hooks_file)
    hooks.on_startup()
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    server = [
        "agentlightning.server",
        "host=127.0.0.1",
        f"port={port}",
        "key=test",
        "default_proxy.model_name=org/fake",
    ]
    controller = ["agentlightning.controller", "runner_type=local", "local_runner.poll_interval=0.05"]
    controller += [f"agl_server.url={url}", "agl_server.key=test"]
    with fake_model() as model_url, Process([sys.executable, "-m", *server], Path("server.log")):
        wait_until(lambda: answers(f"{url}/healthz"), 60, "the server")
        with Process([sys.executable, "-m", *controller], Path("controller.log")):
            for rollout in roll_out(url, model_url, hooks, mode, list(scripts)):
                tokens = [len(triplet.response["token_ids"]) for triplet in rollout.triplets]
                seen = {"source": rollout.input["data_source"], "reward": rollout.final_reward, "tokens": tokens}
                print("SEEN", json.dumps(seen))


if __name__ == "__main__":
    stay_on_loopback()
    main(*sys.argv[1:])
