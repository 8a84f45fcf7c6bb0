"""Each step's metrics in Weights & Biases. With WANDB_MODE=offline it needs no account."""

import time

import wandb
from simulated_trainer import train

import rolloutwatch as rw

rw.init(run="simulated-wandb", attempt=time.time_ns())
with wandb.init(project="rolloutwatch-example") as run:
    # W&B drops what is logged with a `step=` lower than its last. An axis of our own takes steps in any order.
    run.define_metric("rollouts/*", step_metric="rollouts/step")
    rw.track(run.log)
    train()
    rw.finish(timeout=30)
