"""The background thread that turns queued samples into batches, and accounts for every one of them."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import NamedTuple

from msgspec.structs import replace

from rolloutwatch.client.git import current_commit
from rolloutwatch.client.in_flight import InFlight
from rolloutwatch.client.inspector import PATIENCE_SECONDS, Inspector, Talk
from rolloutwatch.client.intake import Intake, Refusal, WithText, count_by_run
from rolloutwatch.client.launch import BORN, Launch
from rolloutwatch.notices import never_raising, swallow, warn
from rolloutwatch.settings import Settings
from rolloutwatch.transport.courier import Courier
from rolloutwatch.transport.outbox import Outbox
from rolloutwatch.transport.threads import start_thread
from rolloutwatch_core.formats.batch import Batch, LossReason
from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.schema.config_values import COMMIT
from rolloutwatch_core.schema.events import Configured, Finish, LateScore, Phase, Signals, Start
from rolloutwatch_core.schema.interrupts import ignoring
from rolloutwatch_core.schema.sample import DEFAULT_SPLIT, Sample

_LINGER_SECONDS = 0.025
"""About half of what SIGKILL can take. While samples come the sender looks so often, which costs the caller nothing."""
_DOZE_AFTER_SECONDS = 1.0
_CHORES_SECONDS = 0.5
_COUNTS_SECONDS = 5.0
_HEARTBEAT_SECONDS = 5.0
_ITEMS_AT_ONCE = 64
_ITEMS_WITH_TEXT = 512
"""Scanning costs several waits for the GIL, however many conversations it takes at once."""
_TIME_TO_SPILL = 0.5
_TIME_TO_PACK = 1.25
"""The end of an exit belongs to the samples alone."""


class Flush:
    """A request that waits its turn in the queue. `final` is the exit's, after which nothing can be tried again."""

    def __init__(self, timeout: float, final: bool) -> None:
        self.final = final
        self.spill_at = time.monotonic() + max(timeout - _TIME_TO_SPILL, timeout / 2)
        self.awaited: list[tuple[Outbox, int]] = []
        self.transcripts = 0
        self.answer: SimpleQueue[bool] = SimpleQueue()  # An `Event` has a lock that an interrupt could leave held.


class Relaunch(NamedTuple):
    """Applies to the samples behind it in the queue."""

    settings: Settings
    launch: Launch


class Sender:
    def __init__(self, settings: Settings, launch: Launch, chores: Callable[[], None]) -> None:
        self.intake = Intake(settings)
        self.in_flight = InFlight()
        self.lost = 0
        self._settings, self._launch = settings, launch
        self._outboxes: list[Outbox] = []
        self._starts: Counter[tuple[str | None, str | None, str, int, str | None]] = Counter()
        self._flushes: list[Flush] = []
        self._configs: list[Configured] = []
        """Those that name no run wait for what comes next, since an adapter or a sample may yet name it."""
        self._counts = Batcher()
        """What must get through although samples cannot: how many were lost, and the phases and the end of a run."""
        self._chores = chores
        self._next_heartbeat = self._next_counts = self._packed_at = 0.0
        self.pack_until = float("inf")
        """Samples that are still queued at this monotonic time are only counted."""
        self._is_idle = self._has_exited = False
        self._open_destination(time.time())
        self.is_running = start_thread("sender", self._run)

    def flush(self, timeout: float, *, final: bool = False) -> bool | None:
        """Whether all that was queued has left memory, or None if the sender has not come to it in time.

        It waits for Kafka to take the spool too, unless Kafka is down. A `final` flush waits on for as long as
        the sender is packing, which is slow beside many busy threads.
        """
        # In the interpreter's last moments threads are frozen, and only an idle one is sure to hold no lock.
        by_hand = not self.is_running or (sys.is_finalizing() and self._is_idle and not self._has_courier())
        request = Flush(0 if by_hand else timeout, final)
        self.intake.put(request, always=True)
        self.intake.wakeups.put(None)
        if by_hand:
            self._work()
        wait = min(timeout, threading.TIMEOUT_MAX / 2)
        while wait >= 0:
            with ignoring(Empty):
                return request.answer.get(timeout=wait)
            wait = min(self._packed_at, self.pack_until) + timeout - time.monotonic() if final else -1
        return None

    def _has_courier(self) -> bool:
        return any(outbox.spool is not None for outbox in self._outboxes)

    def _run(self) -> None:
        next_round = next_chores = 0.0
        while True:
            is_dozing = time.monotonic() - self._packed_at > _DOZE_AFTER_SECONDS
            if is_dozing:
                self.intake.wake_at_next()
            due = next_chores if is_dozing and not self.intake else next_round
            due = min([due, *[request.spill_at for request in self._flushes]])
            self._is_idle = True
            with suppress(Empty):
                self.intake.wakeups.get(timeout=max(due - time.monotonic(), 0))
            self._is_idle = False
            now = time.monotonic()
            next_round = now + _LINGER_SECONDS
            with never_raising("the sender"):
                if now >= next_chores:
                    next_chores = now + _CHORES_SECONDS
                    self._chores()
                    self._work()
                elif self.intake or self._flushes:
                    self._work()
                else:
                    self._outboxes[-1].dispatch()

    def _work(self) -> None:
        left = len(self.intake)
        while left > 0:
            if len(self.intake) > _ITEMS_AT_ONCE and time.monotonic() > self.pack_until:
                self._abandon_queue()
                break
            self._packed_at, count = time.monotonic(), _ITEMS_WITH_TEXT if self.intake.text_bytes else _ITEMS_AT_ONCE
            for _, items in groupby(self.intake.take(count), lambda item: type(item) is Relaunch):
                self._add_all(list(items))
            left -= count
            self._send(self._batcher.take_full())
            self._settle_flushes()
        if time.monotonic() >= self._next_heartbeat:
            self._add_heartbeats()
        self._seal()
        self._settle_flushes()
        self._outboxes = [outbox for outbox in self._outboxes if not outbox.is_spent()]

    def _abandon_queue(self) -> None:
        """The exit has no time left to pack the queued samples, so they are counted as lost, which is much faster."""
        samples: list[bytes] = []
        lost_before = self.lost
        for item in [*self.intake.take(len(self.intake)), None]:
            if isinstance(item, bytes | WithText):
                samples.append(item if isinstance(item, bytes) else item.item)
            elif type(item) is not Start:
                for run, count in count_by_run(samples, self._settings.run).items():
                    self._lose(run, "queue_full", count)
                samples.clear()
                self._handle(item)
        warn(
            "queued at exit",
            f"{self.lost - lost_before} samples were still queued at the exit, and are counted as lost. "
            "To wait for them, call `rolloutwatch.flush(None)` first",
        )

    def _add_all(self, items: list[object]) -> None:
        """They share their settings."""
        talks = {}
        for place, item in enumerate(items):
            if type(item) is WithText:
                items[place] = item.item
                with never_raising("the sender"):
                    if isinstance(sample := self._opened(item.item), Sample):
                        talks[place] = Talk(sample, item.conversation, item.queued_at)
        if talks:
            # After the exit's flush, a thread that came back from RE2 could abort the process.
            seconds = (
                0 if self._has_exited else min(self.pack_until - _TIME_TO_PACK - time.monotonic(), PATIENCE_SECONDS)
            )
            for place, sample in zip(talks, self._inspector.inspect(list(talks.values()), seconds), strict=True):
                items[place] = sample
        for item in items:
            try:
                self._handle(self._opened(item) if type(item) is bytes else item)
            except Exception as error:
                swallow("the sender", error)
                self._lose(self._settings.run, "unprocessable", int(isinstance(item, bytes | Sample)))

    def _opened(self, item: bytes) -> Sample | Refusal:
        settings = self._settings
        if isinstance(sample := self.intake.open(item, settings.run), Sample):
            sample.run = sample.run or settings.run
            if sample.attempt is None:
                sample.attempt = settings.attempt
            if sample.worker is None:
                sample.worker = settings.worker
        return sample

    def _handle_configs(self, item: object) -> None:
        run = getattr(item, "run", None)
        if isinstance(item, Configured):
            item.attempt = self._settings.attempt
            self._configs.append(item)
        is_next_launch = isinstance(item, Relaunch) and item.launch is not self._launch
        if not (run or is_next_launch or isinstance(item, Sample | Start | Signals | Flush)):
            return
        configs, self._configs = self._configs, []
        with never_raising("config"):
            commit = current_commit()
            for config in configs:
                config.values = ({COMMIT: commit} if commit else {}) | config.values
                self._batcher.add(config, run or self._settings.run)

    def _handle(self, item: object) -> None:
        if self._configs or type(item) is Configured:
            self._handle_configs(item)
        if isinstance(item, Sample):
            if self._settings.attempt is None:
                self._launch.count(item.run or self._settings.run, item.split or DEFAULT_SPLIT, item.step or 0)
            self._batcher.add(item, self._settings.run)
        elif isinstance(item, Start):
            self._starts[item.run, item.attempt, item.split, item.step, item.source] += item.count
        elif isinstance(item, Phase | Finish):
            self._batcher.add(item, self._settings.run)
        elif isinstance(item, Signals | LateScore):
            item.attempt = item.attempt or self._settings.attempt
            self._batcher.add(item, self._settings.run)
        elif isinstance(item, Refusal):
            self._batcher.count_rejected(item.run)
            warn("rejected", f"a sample was not counted. {item.reason}")
        elif isinstance(item, Flush):
            self._seal(always=item.final, with_counts=True)
            item.awaited = [(outbox, outbox.hurry()) for outbox in self._outboxes]
            item.transcripts = self._inspector.courier.hurry() if self._inspector.courier else 0
            self._flushes.append(item)
            self._has_exited |= item.final
        elif isinstance(item, Relaunch):
            previous, (self._settings, self._launch) = self._settings, item
            if item.settings.destination != previous.destination:
                self._seal(always=True)
                self._outboxes[-1].retire()
                self._inspector.retire()
                self._open_destination(item.launch.began)

    def _open_destination(self, since: float) -> None:
        destination, producer = self._settings.destination, os.urandom(8).hex()
        self._batcher = Batcher(error_messages=destination.error_messages)
        outbox = Outbox(destination, producer, self._wake_for_flush, since)
        self._outboxes.append(outbox)
        if outbox.spool is not None:
            outbox.link_is_down |= not start_thread("courier", Courier(destination, outbox, outbox.spool).run)
        self._inspector = Inspector(destination, self._wake_for_flush)

    def _wake_for_flush(self) -> None:
        if self._flushes:
            self.intake.wakeups.put(None)

    def _add_heartbeats(self) -> None:
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
        if not self._outboxes[-1].link_is_down:  # A heartbeat from the spool would be a lie by the time it arrived.
            for heartbeat in self.in_flight.heartbeats(self._settings.worker):
                self._batcher.add(heartbeat, self._settings.run)

    def _seal(self, *, always: bool = False, with_counts: bool = False) -> None:
        for (run, attempt, split, step, source), count in self._starts.items():
            start = Start(run=run, attempt=attempt, split=split, step=step, source=source, count=count)
            self._batcher.add(start, self._settings.run)
        self._starts.clear()
        for run, count in self.intake.take_overflow().items():
            self._lose(run, "queue_full", count)
        self._send(self._batcher.take_all(), always=always)
        # Counts are written even under the floor of free space, so they are rare.
        is_due = (with_counts or time.monotonic() >= self._next_counts) and not self._outboxes[-1].is_full
        if (always or is_due) and (counts := self._counts.take_all()):
            self._next_counts = time.monotonic() + _COUNTS_SECONDS
            self._send(counts, always=True)

    def _send(self, batches: list[Batch], *, always: bool = False) -> None:
        for batch in batches:
            batch.added = replace(batch.added, born=BORN)
            if (reason := self._outboxes[-1].put(batch, always=always)) is not None:
                self._lose(batch.run, reason, len(batch.ids))
                self.lose_scores(len(batch.added.scores))
                if batch.rejected:
                    self._counts.count_rejected(batch.run, batch.rejected)
                for event in (*batch.events, *batch.added.configs):
                    if isinstance(event, Phase | Finish | Configured):
                        self._counts.add(event, batch.run)
        for outbox in self._outboxes:
            outbox.dispatch()

    def _lose(self, run: str, reason: LossReason, samples: int) -> None:
        if samples:
            self._counts.count_lost(run, reason, samples)
            self.lost += samples
            warn("lost", f"samples are being lost ({reason}): {self.lost} so far. Training is not affected")

    def lose_scores(self, count: int) -> None:
        if count:
            self.lost += count
            warn("scores lost", "late scores are being lost, so their rollouts stay as they are. Send them again")

    def _settle_flushes(self) -> None:
        for request in list(self._flushes):
            overdue = time.monotonic() >= request.spill_at
            courier = self._inspector.courier
            is_expected = any(outbox.expects(serial) for outbox, serial in request.awaited)
            if overdue or not (is_expected or (courier and courier.expects(request.transcripts))):
                self._flushes.remove(request)
                self._complete(request)

    def _complete(self, request: Flush) -> None:
        for outbox, serial in request.awaited:
            if outbox.holds(serial):
                outbox.spill()
        stranded = [outbox for outbox, serial in request.awaited if outbox.holds(serial)]
        if request.final:
            if lost := sum(outbox.give_up() for outbox in stranded):
                warn("lost at exit", f"{lost} samples were lost: they could be neither sent nor written")
            for outbox in self._outboxes:
                if outbox.spool:
                    warn(
                        "spooled", f"unsent samples are in {outbox.spool.directory}: `rolloutwatch publish` sends them"
                    )
        request.answer.put(not stranded)
