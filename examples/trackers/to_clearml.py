"""Each step's metrics in ClearML. With CLEARML_OFFLINE_MODE=1 it needs no server."""

import time

from clearml import Task
from simulated_trainer import train

import rolloutwatch as rw


def log(metrics: dict[str, float]) -> None:
    step = metrics.pop("rollouts/step")
    for name, value in metrics.items():
        title, _, series = name.rpartition("/")
        task.get_logger().report_scalar(title, series, value, iteration=step)


rw.init(run="simulated-clearml", attempt=time.time_ns())
task = Task.init(project_name="rolloutwatch-example", task_name="simulated", auto_resource_monitoring=False)
rw.track(log)
train()
rw.finish(timeout=30)
task.close()
