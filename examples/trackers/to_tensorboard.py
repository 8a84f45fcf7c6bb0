"""Each step's metrics in TensorBoard. `torch.utils.tensorboard` has the same writer."""

import time

from simulated_trainer import train
from tensorboardX import SummaryWriter

import rolloutwatch as rw


def log(metrics: dict[str, float]) -> None:
    step = metrics.pop("rollouts/step")
    for name, value in metrics.items():
        writer.add_scalar(name, value, step)


rw.init(run="simulated-tensorboard", attempt=time.time_ns())
with SummaryWriter("runs/simulated") as writer:
    rw.track(log)
    train()
    rw.finish(timeout=30)
