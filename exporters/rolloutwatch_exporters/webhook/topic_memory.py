"""Keeps the webhook's state in the marks topic, so that replicas agree and a new pod knows it."""

import logging
import time
from contextlib import suppress

import msgspec

from rolloutwatch_connection.connection import Connection, SettingError
from rolloutwatch_exporters.marks_topic import MarksTopic
from rolloutwatch_exporters.webhook.election import LEASE_SECONDS, Election
from rolloutwatch_exporters.webhook.memory import VERSION, Memory, Post, State, WatchedRun

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 3
_RETRY_REFUSAL_SECONDS = 30


class TopicMemory:
    """`local` gets a copy of every save. It serves alone while the topic cannot be used, and seeds an empty topic."""

    def __init__(self, connection: Connection, receiver: str, local: Memory) -> None:
        self.problem: str | None = None
        self._connection, self._local = connection, local
        self._prefix = f"webhook/{VERSION}/{receiver}/"
        self._topic = MarksTopic(connection)
        self._election = Election(self._topic, f"{self._prefix}poster/")
        self._state: State | None = None
        self._saved: dict[str, bytes] = {}
        """The records that the topic is known to hold of `_state`."""
        self._failing_since: float | None = None
        self._retry_at = 0.0

    def claim(self, is_fit: bool) -> State | None:
        if time.monotonic() >= self._retry_at:
            try:
                leads = self._election.leads(is_fit)
            except Exception as error:
                self._fail(error)
            else:
                was_failing, self._failing_since, self.problem = self._failing_since is not None, None, None
                self._state = (self._state or self._load()) if leads else None
                if was_failing and self._state:
                    self.save(self._state)
        # With its input in order, this process sees incidents that perhaps no other can post.
        if is_fit and self._failing_since is not None and time.monotonic() - self._failing_since >= LEASE_SECONDS:
            self._state = self._state or self._load()
        return self._state

    def save(self, state: State) -> None:
        self._local.save(state)
        if self._failing_since is not None:
            return
        # Posts come first: a crash between two records may repeat a page, and never loses one.
        values = {f"post/{key}": post for key, post in state.posts.items()} | {
            **{f"run/{name}": run for name, run in state.runs.items()},
            "watched_until": state.watched_until,
        }
        records = {key: msgspec.json.encode(value) for key, value in values.items()}
        changes: dict[str, bytes | None] = {key: new for key, new in records.items() if self._saved.get(key) != new}
        changes |= dict.fromkeys(self._saved.keys() - records.keys())
        try:
            self._topic.write({self._prefix + key: value for key, value in changes.items()})
            self._saved = records
        except Exception as error:
            self._fail(error)

    def close(self) -> None:
        if self._failing_since is None:
            with suppress(Exception):
                self._election.resign()
        self._topic.close()
        self._local.close()

    def _load(self) -> State:
        state, self._saved = State(), {}
        for key, mark in self._topic.under(self._prefix).items():
            kind, _, name = key.partition("/")
            try:
                if kind == "post":
                    state.posts[name] = msgspec.json.decode(mark.value, type=Post)
                elif kind == "run":
                    state.runs[name] = msgspec.json.decode(mark.value, type=WatchedRun)
                elif kind == "watched_until":
                    state.watched_until = msgspec.json.decode(mark.value, type=float | None)
                else:
                    continue
            except msgspec.DecodeError as error:
                logger.warning("skipped a record of %s: %s", self._connection.marks, error)
            self._saved[key] = mark.value
        return state if self._saved else self._local.claim(is_fit=True) or state

    def _fail(self, error: Exception) -> None:
        is_refusal = isinstance(error, SettingError)
        problem = str(error) if is_refusal else self._connection.describe_failure(error)
        if problem != self.problem:
            logger.warning("the webhook's memory stays in this process's folder, so pages may repeat: %s", problem)
        self.problem = problem
        self._failing_since = self._failing_since or time.monotonic() - LEASE_SECONDS * is_refusal
        self._retry_at = time.monotonic() + (_RETRY_REFUSAL_SECONDS if is_refusal else _RETRY_SECONDS)
        self._topic.close()
        self._election.interrupt()
