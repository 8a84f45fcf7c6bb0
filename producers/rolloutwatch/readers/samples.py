"""Our own samples and events, and home-made logs, which are the same under other names."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rolloutwatch.files.base import Fields, Format, dig, exchange
from rolloutwatch.files.dump_folders import Layout, date_in, is_a_shard, labelled_layout
from rolloutwatch.files.usual_names import MESSAGES_NAMES, PROMPT_NAMES, RESPONSE_NAMES, first_of, plain_name
from rolloutwatch.frameworks.conversations import counted, prompt_of
from rolloutwatch.frameworks.metric_tables import MetricTable
from rolloutwatch.readers.evidence import RowKinds, is_metrics_row, is_our_event, is_plainly_ours
from rolloutwatch.readers.field_mapping import FieldMapping
from rolloutwatch.tasks import task_of
from rolloutwatch_core.schema import coerce
from rolloutwatch_core.schema.events import ORIGIN_KEYS, could_be_entry
from rolloutwatch_core.schema.sample import ADDED_FIELDS, FIELDS, KEYS

_SPLIT_KEYS = ("mode", "phase", "stage")
_SPLITS = frozenset({"eval", "evaluation", "test", "train", "training", "val", "valid", "validation"})
_OF_A_TRANSCRIPT = {"version", "run", "split", "step", "id", "messages"}
_RUN_KEYS = ("run_name", "run_id", "experiment", "experiment_name", "exp_name", "model", "model_name")


def conversation_in(row: Fields) -> list[Any]:
    """Under the keys that most logs use."""
    if row.keys() >= _OF_A_TRANSCRIPT:
        return list(row["messages"])
    return _messages(row) or exchange(first_of(row, PROMPT_NAMES), first_of(row, RESPONSE_NAMES))


def with_conversation(fields: dict[str, Any], row: Fields, is_home_made: bool = False) -> dict[str, Any]:
    """Adds what the row's text shows: its task, turns and tools."""
    messages = _messages(row)
    if is_home_made or "task" not in fields:
        fields["task"] = task_of(fields.get("task"), first_of(row, PROMPT_NAMES) or prompt_of(messages))
    if messages:
        return counted(messages) | {key: value for key, value in fields.items() if value is not None}
    if first_of(row, RESPONSE_NAMES) is None:
        fields.setdefault("transcript", None)
    return fields


class Samples(Format):
    name = "samples"
    reads = {*KEYS, *ORIGIN_KEYS, "event", "values", *PROMPT_NAMES, *RESPONSE_NAMES, *MESSAGES_NAMES[:4]}
    open_fields = FIELDS

    def __init__(self, path: Path, mapping: FieldMapping, head: Sequence[Fields], kinds: RowKinds | None) -> None:
        super().__init__(path)
        self.named_run = next((row["run"] for row in head if isinstance(row.get("run"), str)), None)
        self.is_home_made = self.may_lack_usage = kinds is not None or not all(map(is_plainly_ours, head))
        self._mapping, self._kinds = mapping, kinds
        self._metrics = MetricTable(path, mapping.spelling)
        self._run_key = next((key for key in _RUN_KEYS if key in mapping.columns and not mapping.has("run")), None)
        self._run_value: object = None
        self.misfits = _misfits(head, mapping) if self.is_home_made else set()
        """Keys with the name of a field, which hold something else."""
        # A document with one row is an episode among others, whatever it is called.
        is_an_episode = len(head) == 1 and ".json" in path.suffixes
        if self.is_home_made and not (is_an_episode or mapping.has("run") or mapping.has("worker")):
            self.layout = labelled_layout(path)
            self._part_by_date(len(head))
        self.results = [
            (dig(row, mapping.keys.get("task", "task")), dig(row, mapping.keys.get("reward", "reward"))) for row in head
        ]
        """The first tasks and rewards, by which a copy in another format is known."""
        if "group" not in mapping.rivals and not mapping.has("group") and "task" in mapping.keys:
            mapping.keys["group"] = mapping.keys["task"]
        for key in mapping.columns:
            is_open = plain_name(key) in _SPLIT_KEYS and not mapping.has("split")
            if is_open and all(str(row.get(key)) in _SPLITS for row in head):
                mapping.keys["split"] = key
        steps = [dig(row, mapping.keys.get("step", "step")) for row in head]
        if len(head) >= 20 and len(set(map(repr, steps))) == len(head):
            self.notes.append("each step has one row, which counts as one rollout; a table of step means would mislead")

    def decisions(self) -> object:
        """What the first rows decided, besides the mapping."""
        return sorted(self.misfits), self._kinds and self._kinds.key, str(self.layout.home)

    def samples(self, row: Fields) -> Iterable[Fields]:
        if KEYS.issuperset(row) and not self.is_home_made:
            return (row,)
        keys, kinds = self._mapping.keys, self._kinds
        is_unscored = keys.get("reward", "reward").partition(".")[0] not in row
        if is_unscored and (kinds or "event" not in row) and is_metrics_row(row):
            return [{**signals, "run": row.get("run")} for signals in self._metrics.samples(row)]
        if kinds and is_our_event(row) and (kinds.key != "event" or row["event"] == "score"):
            return (row,)
        if kinds and not kinds.holds_a_rollout(row):
            named = coerce.shorten(" or ".join(sorted(kinds.rewarded)))
            self._note(f"rows without a reward were passed over, unless their {kinds.key} is {named}")
            return ()
        if is_unscored and not could_be_entry(row):
            if all(dig(row, key) is None for key in keys.values() if key != keys.get("time")):
                raise ValueError("a JSON object with no field of a sample")
        elif kinds is None and row.get("event") not in (None, "sample"):
            return (row,)
        if self._run_key:
            self._look_for_runs(self._run_key, row.get(self._run_key))
        fields = {key: value for key, value in row.items() if key in KEYS and key not in self.misfits}
        return (with_conversation(fields, row, self.is_home_made),)

    def conversation(self, row: Fields, index: int) -> Iterable[Any]:
        return conversation_in(row)

    def has_text(self, row: Fields) -> bool:
        return "transcript" in self.misfits or not KEYS.issuperset(row)

    def _part_by_date(self, rows: int) -> None:
        """Without steps, dated files of tasks are evaluations, and their sum would be no model's result."""
        home, step, split, label = self.layout
        is_stepless = step is None and not self._mapping.has("step") and not is_a_shard(self.path)
        if (
            label is not None
            and is_stepless
            and rows > 1
            and self._mapping.has("task")
            and (date := date_in(self.path))
        ):
            dated = f"{label}_{date}".lstrip("_")
            self.layout = Layout((home.parent if label else home) / dated, step, split, dated)

    def _look_for_runs(self, key: str, value: object) -> None:
        if self._run_value is None:
            self._run_value = value
        elif value not in (None, self._run_value):
            self._note(f"its rows differ in {key}, and count as one run: to part them, add --field run={key}")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _misfits(head: Sequence[Fields], mapping: FieldMapping) -> set[str]:
    """`tools` may be their definitions, `turns` a list, `transcript` the text and `error` a distance."""
    fields = {*ADDED_FIELDS, "turns", "tool_calls"} - {"task"}
    misfits = {field for field in fields if not mapping.suits(field, (row.get(field) for row in head))}
    errors = (row.get("error") for row in head)
    numbers = (mapping.spelling.number_or_none(error) if isinstance(error, str) else error for error in errors)
    return misfits | {"error" for number in numbers if isinstance(number, float) and 0 < number % 1 < 1}


def _messages(row: Fields) -> list[Any]:
    for key in MESSAGES_NAMES:
        first = value[0] if isinstance(value := row.get(key), list) and value else None
        if isinstance(first, dict) and ("role" in first or "from" in first or {"source", "message"} <= first.keys()):
            return row[key]  # type: ignore[no-any-return]
    return []
