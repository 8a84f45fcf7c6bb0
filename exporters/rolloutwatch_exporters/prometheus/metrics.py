"""Every Prometheus metric. The collector, the rules' and dashboards' tests and docs/prometheus.md all follow this."""

from enum import Enum
from typing import Literal

from rolloutwatch_core.aggregate.definition import Definition
from rolloutwatch_core.aggregate.metrics import DEFINITIONS

PREFIX = "rolloutwatch_"
TURN_BUCKETS = (0, 1, 2, 3, 5, 8, 12, 20, 30, 50, 100, 200, 500)

_SPLIT = ("run", "split")
_FINDING = (*_SPLIT, "check", "severity", "source")

Scope = Literal["step", "latest", "source"]
_SCOPES: dict[Scope, tuple[tuple[str, ...], str]] = {
    "step": ((*_SPLIT, "step"), "In a recent step"),
    "latest": (_SPLIT, "In the latest step"),
    "source": ((*_SPLIT, "source"), "For one source in the latest step"),
}


def _of(scope: Scope, key: str) -> tuple[str, tuple[str, ...], str, Scope, Definition]:
    """A gauge that shows one of a step's metrics. Its placeholder becomes a label."""
    definition, (labels, where) = DEFINITIONS[key], _SCOPES[scope]
    meaning = f"{where}: {definition.meaning[0].lower()}{definition.meaning[1:]}"
    return "gauge", (*labels, definition.label) if definition.label else labels, meaning, scope, definition


class Metric(Enum):
    """A metric's name is its member's, in lower case, after `PREFIX`."""

    SAMPLES_TOTAL = "counter", _SPLIT, "Finished rollouts."
    REWARDS_MISSING_TOTAL = "counter", _SPLIT, "Rollouts whose reward was None, not finite, or a fallback."
    REWARDS_DEFERRED_TOTAL = "counter", _SPLIT, "Rollouts that are scored later, or never, by design."
    ERRORS_TOTAL = "counter", _SPLIT, "Rollouts that raised."
    ERROR_TYPES_TOTAL = "counter", (*_SPLIT, "type"), "Rollouts that raised, by the error's type."
    STOP_REASONS_TOTAL = "counter", (*_SPLIT, "reason"), "Rollouts by why they stopped."
    EMPTY_RESPONSES_TOTAL = "counter", _SPLIT, "Rollouts with no response tokens."
    DROPPED_TOTAL = "counter", _SPLIT, "Rollouts that were not trained on."
    RESPONSE_TOKENS_TOTAL = "counter", _SPLIT, "Response tokens."
    TOOL_CALLS_TOTAL = "counter", _SPLIT, "Tool calls."
    TOOL_ERRORS_TOTAL = "counter", _SPLIT, "Tool calls that failed."
    TURNS = "histogram", _SPLIT, "Turns in a rollout, over the whole run."

    WINDOW_SAMPLES = "gauge", _SPLIT, "Rollouts in the recent window."
    WINDOW_REWARDS_MISSING = "gauge", _SPLIT, "Rollouts with a missing reward in the recent window."
    WINDOW_ERRORS = "gauge", _SPLIT, "Rollouts that raised in the recent window."
    WINDOW_STOP_REASONS = "gauge", (*_SPLIT, "reason"), "Rollouts in the recent window, by why they stopped."
    WINDOW_TURNS = "gauge", (*_SPLIT, "percentile"), "Percentiles of turns in the recent window."

    STEP_SAMPLES = _of("step", "samples")
    STEP_STOP_REASONS = _of("step", "stop_reason/<reason>/count")
    STEP_TURNS = _of("step", "num_turn/<percentile>")
    STEP_REWARDS_MISSING = _of("step", "reward/missing/count")
    STEP_ERRORS = _of("step", "error/count")
    STEP_REWARD_MEAN = _of("step", "reward/mean")
    STEP_FLAT_GROUPS_RATIO = _of("step", "group/zero_variance/ratio")
    STEP_GROUP_REWARD_STD = _of("step", "group/reward_std")
    STEP_RESPONSE_TOKENS_MEAN = _of("step", "response_len/mean")
    STEP_IDLE_RATIO = _of("step", "duration/idle_share")
    STEP_TIMING_MEAN_SECONDS = _of("step", "timing/<timing>/mean")
    STEP_TOOL_ERROR_RATIO = _of("step", "tool/<tool>/error_ratio")
    STEP_TOOL_USED_RATIO = _of("step", "tool/<tool>/used_ratio")
    STEP_SCANNED = _of("step", "scanned/count")
    STEP_FLAG_RATIO = _of("step", "flag/<flag>/ratio")
    STEP_SIGNAL = _of("step", "signal/<signal>")

    LATEST_STEP = "gauge", _SPLIT, "The latest step that has samples."
    LATEST_REWARD_MEAN = _of("latest", "reward/mean")
    LATEST_FLAT_GROUPS_RATIO = _of("latest", "group/zero_variance/ratio")
    LATEST_GROUP_REWARD_STD = _of("latest", "group/reward_std")
    LATEST_RESPONSE_TOKENS = _of("latest", "response_len/<percentile>")
    LATEST_DURATION_SECONDS = _of("latest", "duration/<percentile>")
    LATEST_IDLE_RATIO = _of("latest", "duration/idle_share")
    LATEST_TIMING_MEAN_SECONDS = _of("latest", "timing/<timing>/mean")
    LATEST_TOOL_CALLS = _of("latest", "tool/<tool>/calls")
    LATEST_TOOL_ERRORS = _of("latest", "tool/<tool>/errors")
    LATEST_TOOL_SECONDS = _of("latest", "tool/<tool>/seconds")
    LATEST_TOOL_USED_RATIO = _of("latest", "tool/<tool>/used_ratio")
    LATEST_FLAG_RATIO = _of("latest", "flag/<flag>/ratio")
    LATEST_EXTRA_MEAN = _of("latest", "extra/<extra>/mean")
    LATEST_SIGNAL = "gauge", (*_SPLIT, "signal"), "The newest value of a trainer's signal. It may be NaN or infinite."
    LATEST_SOURCE_SAMPLES = _of("source", "samples")
    LATEST_SOURCE_REWARD_MEAN = _of("source", "reward/mean")
    LATEST_SOURCE_REWARDS_MISSING = _of("source", "reward/missing/count")
    LATEST_SOURCE_ERRORS = _of("source", "error/count")

    FINDING = "gauge", _FINDING, "1 while an incident of warning or worse is active, labelled by its lead finding."
    FINDING_FIRST_STEP = "gauge", _FINDING, "The step at which that finding began."
    FINDING_AFFECTED = "gauge", _FINDING, "The rollouts, groups or tool calls that it affects."
    FINDING_CONSIDERED = "gauge", _FINDING, "The rollouts, groups or tool calls that those are among."
    INCIDENT = "gauge", (*_FINDING, "subject", "incident"), "As `finding`, with what it names and the incident's id."
    ACKNOWLEDGED = "gauge", (*_FINDING, "subject", "incident"), "As `incident`, in its place, while it is acknowledged."
    CHECK_BLIND = "gauge", ("run", "check"), "1 while a check lacks the fields that it needs."

    RUN_FINISHED = "gauge", ("run",), "1 once the run has ended on purpose."
    LAST_SAMPLE_TIMESTAMP_SECONDS = "gauge", ("run",), "When the run's last sample arrived."
    ROLLOUTS_IN_FLIGHT = "gauge", ("run",), "Rollouts that live workers have started and not finished."
    SAMPLES_LOST_TOTAL = "counter", ("run", "reason"), "Samples that a worker could not deliver."
    SAMPLES_REJECTED_TOTAL = "counter", ("run",), "Samples refused for an invalid step."
    SAMPLES_DEDUPLICATED_TOTAL = "counter", ("run",), "Samples that arrived again, and counted once."
    FIELDS_INVALID_TOTAL = "counter", ("run", "field"), "Values that were unusable, and became unknown."
    CAPPED_TOTAL = "counter", ("run", "cap"), "Times that something did not fit under a cap, by which cap it was."
    RUN_EXPORT_FAILED = "gauge", ("run",), "1 while some of a run's series cannot be computed. The log says why."

    READY = "gauge", (), "1 once this exporter has caught up. Until then it exports no runs."
    FEED_UP = "gauge", (), "1 while this exporter can read Kafka, or its files."
    FEED_DEAD = "gauge", (), "1 while the thread that reads them is dead or stuck. `feed_up` is then 0."
    CONFIG_UP = "gauge", (), "0 while the configuration file is refused, and its earlier settings stay."
    STORE_UP = "gauge", (), "1 while the data folder works. Without it alerts go on, but a restart reads all again."
    RUNS_CATCHING_UP = "gauge", (), "Runs whose older steps are still being judged."
    RUNS_OUTDATED = "gauge", (), "Runs whose series are over a minute old, because this exporter is overloaded."
    FILES_WAITING = "gauge", (), "Files that have changed and are not yet read."
    LAG_RECORDS = "gauge", ("partition",), "Records in the samples topic that are not yet counted."
    COMMITTED_OFFSET = "gauge", ("partition",), "The offset in the samples topic up to which all is counted."
    LAST_COMMIT_TIMESTAMP_SECONDS = "gauge", ("partition",), "When the stream app last committed; 0 if never."
    RECORDS_REJECTED_TOTAL = "counter", ("reason",), "Records, lines and files that could not be decoded."
    RECORDS_EXPIRED_TOTAL = "counter", (), "Records that retention removed before they were counted."
    TOPIC_RECREATIONS_TOTAL = "counter", (), "Times that a partition of the samples topic was recreated or truncated."

    WEBHOOK_UNDELIVERED = "gauge", (), "Posts that the webhook's receiver has not accepted yet."
    WEBHOOK_OLDEST_UNDELIVERED_TIMESTAMP_SECONDS = "gauge", (), "When the oldest of them was made."
    WEBHOOK_POSTS_TOTAL = "counter", ("outcome",), "Posts that were `delivered`, or that `expired` undelivered."
    MARKS_UP = "gauge", (), "1 while every mark is kept where a restart and other replicas find it."
    WEBHOOK_MEMORY_UP = "gauge", (), "1 while what was posted is kept where a restart and other replicas find it."

    def __init__(
        self,
        kind: Literal["counter", "gauge", "histogram"],
        labels: tuple[str, ...],
        meaning: str,
        scope: Scope | None = None,
        definition: Definition | None = None,
    ) -> None:
        self.scope = scope
        self.definition = definition
        self.kind = kind
        self.labels = labels
        self.meaning = meaning
        self.full_name = PREFIX + self.name.lower()

    __hash__ = object.__hash__  # Enum's own is written in Python, and a scrape hashes a member for every series.
