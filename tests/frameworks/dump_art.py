"""Has the installed release of ART write two simulated steps to `.art`: a mixed one, then one where all raised."""

import asyncio
from pathlib import Path

import art
from art.utils import trajectory_logging
from openai.types.chat import ChatCompletion

from tests.frameworks.fake_model import completion
from tests.frameworks.loopback import stay_on_loopback


def trajectory(script, reward):
    example = [{"role": "user", "content": "1 + 1?"}, {"role": "assistant", "content": "It is 2."}]
    messages = [*example, {"role": "user", "content": f"2 + 2? {script}"}]

    def choice():
        return ChatCompletion(**completion({"messages": [m for m in messages if isinstance(m, dict)]})).choices[0]

    messages.append(choice())
    if "[tool]" in script:
        messages.append({"role": "tool", "tool_call_id": "call-1", "content": "4"})
        messages.append(choice())
    metrics = {"correct": reward == 1, "completion_tokens": 3, "duration": 2.0}
    return art.Trajectory(messages_and_choices=messages, reward=reward, metrics=metrics)


async def log(groups, split, step):
    if hasattr(trajectory_logging, "write_trajectory_groups_parquet"):
        await art.Model(name="agent", project="sums").log(groups, split=split, step=step)
    else:  # Only a GPU backend calls this release's writer.
        path = Path(f".art/sums/models/agent/trajectories/{split}/{step:04d}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(trajectory_logging.serialize_trajectory_groups(groups))


async def main():
    error = TypeError("simulated failure")
    failed = art.TrajectoryGroup([], exceptions=[error] * 4)
    varied = art.TrajectoryGroup([trajectory("[tool]", 1.0), trajectory("[length]", 0.0)], exceptions=[error])
    flat = art.TrajectoryGroup([trajectory("", 0.5), trajectory("", 0.5), trajectory("", float("nan"))])
    await log([varied, failed, flat], "train", 1)
    await log([art.TrajectoryGroup([trajectory("", 1.0)])], "val", 1)
    await log([failed, failed], "train", 2)


if __name__ == "__main__":
    stay_on_loopback()
    asyncio.run(main())
