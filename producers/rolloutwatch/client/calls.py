"""The calls that a trainer makes."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rolloutwatch.client.launch import Launch
from rolloutwatch.client.own_scanners import own_scanners
from rolloutwatch.client.process import current
from rolloutwatch.notices import never_raising, swallow, warn
from rolloutwatch.settings import absolute
from rolloutwatch_core.schema.events import LateScore, Signals, parse_entry
from rolloutwatch_core.schema.sample import FIELDS, Rejected, fields_of

after_finish: list[Callable[[str, float], None]] = []
"""Each is called with the run that finished, and the monotonic time by which to return."""

_UNSAID: Any = object()
_before_init: dict[str, str | None] = {}


def init(
    run: str | None = None,
    *,
    attempt: str | int | None = None,
    brokers: str | None = None,
    ingest_url: str | None = None,
    dir: str | os.PathLike[str] | None = None,
    topic_prefix: str | None = None,
    worker: str | None = None,
    disabled: bool | None = None,
    transcripts: int | None = None,
    config: object = None,
) -> None:
    """Optional: each argument stands in for its `ROLLOUTWATCH_*` variable.

    The arguments go into the environment, so that child processes inherit them. A later call replaces them all.
    `config` is different: it is the launch's settings, which are recorded with the git commit and without secrets.
    """
    with never_raising("init"):
        for name, value in _before_init.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        _before_init.clear()
        arguments = {
            "RUN": run,
            "ATTEMPT": attempt,
            "BROKERS": ",".join(brokers) if isinstance(brokers, list | tuple) else brokers,
            "INGEST_URL": "" if brokers and not ingest_url else ingest_url,
            "DIR": dir and absolute(dir),  # Children may change directory.
            "TOPIC_PREFIX": topic_prefix,
            "WORKER": worker,
            "DISABLED": disabled,
            "TRANSCRIPTS": transcripts,
        }
        for suffix, argument in arguments.items():
            if argument is not None:
                name = f"ROLLOUTWATCH_{suffix}"
                _before_init[name] = os.environ.get(name)
                os.environ[name] = str(argument).replace("\0", "").encode(errors="backslashreplace").decode()
        current.launch = Launch()
        current.reload_settings()
        if current.settings.destination.scans and not current.settings.disabled:
            own_scanners(current.settings.destination.config_file)  # It names a bad one now, and not an hour later.
    if config is not None:
        record_config(config)


def record_config(settings: object, framework: str | None = None, run: str | None = None) -> None:
    """An adapter may call it at every step, since only its first call for a run in a launch counts."""
    with never_raising("config"):
        if (key := (framework, run or current.settings.run)) not in current.launch.configured:
            current.launch.configured.add(key)
            run = run or (current.settings.run if os.environ.get("ROLLOUTWATCH_RUN") else None)
            _put_event(event="config", run=run, values=settings, framework=framework)


def emit(
    *samples: object,
    run: str | None = None,
    attempt: str | int | None = None,
    step: int | None = None,
    split: str | None = None,
    source: str | None = None,
    id: str | int | None = None,
    group: str | int | None = None,
    reward: float | None = _UNSAID,
    reward_status: str | None = None,
    cause: str | None = None,
    rollout_stop_reason: str | None = None,
    stop_reason: str | None = None,
    turns: int | None = None,
    prompt_tokens: int | None = None,
    response_tokens: int | None = None,
    duration: float | None = None,
    error: BaseException | str | None = None,
    tool_calls: int | None = None,
    tool_errors: int | None = None,
    start_step: int | None = None,
    dropped: bool | None = None,
    repetitive: bool | None = None,
    extras: Mapping[str, Any] | None = None,
    worker: str | None = None,
    time: float | str | None = None,
    task: str | int | None = None,
    tools: Mapping[str, Mapping[str, float]] | None = None,
    tags: Mapping[str, str] | None = None,
    timings: Mapping[str, float] | None = None,
    transcript: str | None = None,
    flags: Iterable[str] | None = None,
    **others: Any,
) -> None:
    """Report one finished rollout, by the fields of docs/events.md. It never blocks and never raises.

    Mappings or objects with those fields may be given too, a sample each. Keywords that are not None then apply to
    all of them, and so does `reward=None`. `messages` is the conversation, to be scanned and perhaps kept.
    """
    # In the order of `FIELDS`. Named parameters cost a third less than collecting a dict.
    values = (
        run, attempt, step, split, source, id, group, None if reward is _UNSAID else reward, reward_status, cause,
        rollout_stop_reason, stop_reason, turns, prompt_tokens, response_tokens, duration, error, tool_calls,
        tool_errors, start_step, dropped, repetitive, extras, worker, time, task, tools, tags, timings, transcript,
        flags,
    )  # fmt: skip
    sender = current.active
    if sender is None or samples:
        given = {field: value for field, value in zip(FIELDS, values, strict=False) if value is not None}
        _emit_slowly(samples, given | others | ({"reward": None} if reward is None else {}))
        return
    try:
        if others or error is not None:  # Which may have a traceback to keep.
            sender.intake.put_fields(dict(zip(FIELDS, values, strict=False), **others))
        else:
            sender.intake.put_values(values)
    except Exception as failure:
        sender.intake.reject(sender.intake.run, failure)


def _emit_slowly(samples: tuple[object, ...], fields: dict[str, Any]) -> None:
    try:
        if (sender := current.sender()) is not None:
            for sample in samples or ({},):
                try:
                    sender.intake.put_fields({**_fields_and_messages(sample), **fields})
                except Exception as error:
                    sender.intake.reject(sender.intake.run, error)
            current.flush_if_unattended()
    except Exception as error:
        swallow("emit", error)
        current.unqueued += 1


def _fields_and_messages(sample: object) -> Mapping[str, Any]:
    if isinstance(sample, Mapping) or not current.settings.destination.reads_text:
        return fields_of(sample)
    return {**fields_of(sample), "messages": getattr(sample, "messages", None)}


def signals(
    values: Mapping[str, Any], step: int = 0, *, run: str | None = None, attempt: str | int | None = None
) -> None:
    """Report the trainer's own numbers for a step, such as its entropy. It never blocks and never raises.

    A later value of a name replaces the earlier one. NaN and infinities are kept, since they are the news.
    """
    _put_event(event="signals", run=run, attempt=attempt, step=step, values=values)


def score(
    *,
    id: str | int,
    step: int = 0,
    reward: float | None = _UNSAID,
    extras: Mapping[str, Any] | None = None,
    flags: Iterable[str] | None = None,
    run: str | None = None,
    attempt: str | int | None = None,
    split: str | None = None,
    source: str | None = None,
    group: str | int | None = None,
) -> None:
    """Give a `deferred` rollout its reward, or label any rollout. It adds no sample, never blocks and never raises.

    Sending it again changes nothing, and a later value replaces an earlier one. `reward=None` is a missing reward.
    """
    names = {"run": run, "attempt": attempt, "split": split, "source": source, "group": group, "id": id, "step": step}
    _put_event(event="score", extras=extras, flags=flags, **names, **({} if reward is _UNSAID else {"reward": reward}))


@contextmanager
def phase(name: str, timeout: float = 1800, *, run: str | None = None) -> Iterator[None]:
    """Declare that no samples are expected inside the block, for `timeout` seconds at most."""
    _put_event(event="phase", run=run, name=name, timeout=timeout, state="start")
    try:
        yield
    finally:
        _put_event(event="phase", run=run, name=name, timeout=timeout, state="end")


def flush(timeout: float | None = 5.0) -> bool:
    """Wait until all that was emitted is in Kafka or on disk.

    False if that took too long, or if samples have been lost since the last flush.
    """
    with never_raising("flush"):
        flushed = current.flush(_seconds(timeout))
        return not current.take_losses() and flushed
    return False


def finish(timeout: float | None = 5.0, *, run: str | None = None) -> bool:
    """Say that the run ended on purpose, and flush. Call it from the driver only; a later sample reopens the run."""
    began = time.monotonic()
    _put_event(event="finish", run=run)
    flushed = flush(timeout)
    with never_raising("finish"):
        for hook in after_finish:
            hook(run or current.settings.run, began + _seconds(timeout))
    return flushed


def _seconds(timeout: float | None) -> float:
    return float("inf") if timeout is None else max(float(timeout), 0)


def _put_event(**fields: Any) -> None:
    with never_raising(fields["event"]):
        if (sender := current.sender()) is None:
            return
        try:
            event = parse_entry({**fields, "time": time.time()})
        except Rejected as error:
            warn("invalid event", f"ignoring an {error}")
            return
        if isinstance(event, Signals):
            current.launch.signalled.append((event.run or current.settings.run, event.step, time.monotonic()))
        is_queued = sender.intake.put(event, always=not isinstance(event, Signals | LateScore))
        sender.lose_scores(isinstance(event, LateScore) and not is_queued)
        current.flush_if_unattended()
