"""The real trackers and data frame libraries, in a cached environment of their own."""

from tests.frameworks.venvs import Venv

LIBRARIES = Venv(
    "trackers",
    (
        "clearml==2.1.12",
        "pandas==3.1.2",
        "polars==2.2.0",
        "tensorboard==2.22.0",
        "tensorboardX==2.6.5",
        "wandb==0.32.0",
    ),
)
