"""miles: `--custom-rollout-log-function-path rolloutwatch.adapters.miles.log_rollout`. See docs/frameworks/slime.md."""

from rolloutwatch.frameworks.slime.hooks import Framework, Hooks
from rolloutwatch.frameworks.slime.samples import slime_fields
from rolloutwatch.frameworks.slime.training import Training

_hooks = Hooks(Framework("miles", __name__, "miles.rollout.sglang_rollout", slime_fields, keeps_surplus=False))

log_rollout = _hooks.log_rollout
log_eval = _hooks.log_eval
before_train_step = Training("miles", "miles.utils.tracking_utils.tracking").before_train_step
