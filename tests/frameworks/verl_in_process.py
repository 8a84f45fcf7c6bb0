"""Stands in for Ray, TransferQueue and the model server, so that verl's real managers and workers run in-process."""

import asyncio
import itertools
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import ray
import torch
import transfer_queue
from verl.utils.tensordict_utils import list_of_dict_to_tensordict
from verl.workers.rollout.replica import TokenOutput

LOOP = asyncio.new_event_loop()


class SimulatedModel:
    """Does what the prompt says: `calls=2` calls the tool twice, `ramble` overruns the limit, and `crash` raises."""

    def __init__(self, tokenizer):
        self._tokenizer = tokenizer
        self._answers = defaultdict(lambda: itertools.cycle("45"))

    async def generate(self, request_id, *, prompt_ids, **_):
        text = self._tokenizer.decode(prompt_ids)
        if "crash" in text:
            raise ConnectionError("simulated server failure")
        wanted = re.search(r"calls=(\d+)", text)
        if "ramble" in text:
            reply = "and so on " * 200
        elif wanted and text.count("<tool_call>") < int(wanted[1]):
            reply = f"<tool_call>{json.dumps({'name': 'add', 'arguments': {'a': 2, 'b': 2}})}</tool_call>"
        else:
            reply = f"It is {next(self._answers[text])}"
        return TokenOutput(token_ids=self._tokenizer.encode(reply + self._tokenizer.eos_token))


class LocalActor:
    """What `ActorClass.options` returns. The class goes through Ray's serialiser, as on its way to a worker."""

    def __init__(self, actor_class):
        self._class = ray.cloudpickle.loads(ray.cloudpickle.dumps(actor_class.__ray_metadata__.modified_class))

    def remote(self, *args):
        worker = self._class(*args)

        async def generate_sequences(batch):
            before = asyncio.all_tasks()
            try:
                return await worker.generate_sequences(batch)
            finally:  # A real actor's loop goes on, so the siblings of a rollout that raised still end.
                while pending := asyncio.all_tasks() - before:
                    await asyncio.wait(pending)

        return SimpleNamespace(generate_sequences=SimpleNamespace(remote=generate_sequences))


class Queue:
    def __init__(self):
        self.rows = {}

    async def put_status(self, **_):
        pass

    async def put(self, keys, fields, **_):
        self.rows |= {key: {name: fields[name][row] for name in fields.keys()} for row, key in enumerate(keys)}  # noqa: SIM118

    def get(self, keys, select_fields, **_):
        rows = [{name: self.rows[key][name] for name in select_fields} for key in keys]
        table = list_of_dict_to_tensordict(rows)
        for name in {"prompts", "responses", "rm_scores"}.intersection(select_fields):
            table[name] = torch.nested.as_nested_tensor([row[name] for row in rows], layout=torch.jagged)
        return table

    def batch(self):
        return SimpleNamespace(keys=list(self.rows), partition_id="any")


def install():
    queue = Queue()
    transfer_queue.init = transfer_queue.kv_batch_put = lambda *args, **options: None
    transfer_queue.async_kv_put, transfer_queue.async_kv_batch_put = queue.put_status, queue.put
    transfer_queue.kv_batch_get, transfer_queue.kv_clear = queue.get, lambda **_: queue.rows.clear()
    ray.init = None
    ray.nodes = lambda: [{"NodeID": "a" * 56, "Alive": True, "Resources": {"CPU": 1}}]
    ray.get = lambda calls: [LOOP.run_until_complete(call) for call in calls]
    ray.actor.ActorClass.options = lambda actor_class, **_: LocalActor(actor_class)
    return queue
