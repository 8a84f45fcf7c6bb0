"""For a trainer that logs to Weights & Biases with `step=`.

Every `log` moves a run's step on, after which W&B would drop the trainer's values. So ours go to a second run.
"""

import time

import wandb
from simulated_trainer import train

import rolloutwatch as rw

rw.init(run="simulated-wandb", attempt=time.time_ns())
shared = {"project": "rolloutwatch-example", "group": "simulated"}
with wandb.init(**shared) as run, wandb.init(**shared, job_type="rollouts", reinit="create_new") as beside:
    beside.define_metric("rollouts/*", step_metric="rollouts/step")
    rw.track(beside.log)
    run.log({"loss": 0.9}, step=0)
    train()
    run.log({"loss": 0.7}, step=1)
    rw.finish(timeout=30)
