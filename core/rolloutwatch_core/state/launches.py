"""Tells apart the launches of a run whose samples name no attempt.

A sample for a step that its launch has left behind may be late, or the first of another launch. That shows only in what
follows. So such samples are *in doubt*: they count under the launch that they seem late for, and are moved if they
prove to be another's. Where the evidence stays weak they remain, since a false resume would hide good samples.
"""

from statistics import median_high
from typing import Literal, NamedTuple

import msgspec

from rolloutwatch_core.state.step_marks import StepMarks

_MOST_LAUNCHES = 8
_MOST_SENDERS = 1024
_NEAR_STEPS = 8
"""Samples may be this late by habit, and a doubt that lasts for more steps is dropped."""
_PAUSE_SECONDS, _RELAUNCH_SECONDS, _BESIDE_SECONDS = 30.0, 10.0, 1.0
_FEWEST_REDONE = 8
_FEWEST_STEPS = 4
_MOST_DISORDER = 0.1

Suspicion = Literal["none", "redo", "restart", "beside", "earlier"]
"""What samples in doubt may be.

A `redo` goes back after the launch's last sample. A `restart` does so from a process that began after that sample.
`beside` is a second launch that runs at the same time, and `earlier` one that ended before, and is read later.
"""


class Piece(NamedTuple):
    """What one sender sent in a row for one step."""

    sender: int
    step: int
    samples: int
    """Of the training split. Other splits and events have none, so they follow the evidence and are none."""
    time: float
    end: float
    is_timed: bool
    """Whether those times were stated. Otherwise they are the arrival."""
    born: float | None
    """When the sender's process began, if it said so."""


class Launch(msgspec.Struct, array_like=True):
    born: float
    steps: StepMarks = msgspec.field(default_factory=StepMarks)
    lateness: int = 0
    """By how many steps its samples have proved to be late."""
    false_alarms: int = 0
    is_unordered: bool = False
    """Samples without times have gone back before, as in a file that is sorted by task or by source."""
    passed_again: int | None = None
    """How far the last doubt that came to nothing had got. Samples that go on from there have not gone back."""


class Doubt(msgspec.Struct, array_like=True):
    host: str
    suspicion: Suspicion
    launch: Launch
    senders: set[int] = set()
    lateness: int = 0
    host_head: int = 0
    """When a sample last joined the doubt."""
    last_step: int = 0
    is_timed: bool = True
    disorder: int = 0
    """Its samples that came after those of a later step. Late samples come in any order, and a launch's do not."""


class Placed(NamedTuple):
    attempts: list[str]
    """For each piece."""
    in_doubt: list[int]
    """The places of those whose attempt may still change."""
    outcome: str | None
    """The attempt of what was in doubt before these pieces, if that is now known."""


class Launches(msgspec.Struct, array_like=True):
    """By the attempt that each is given. The first that is seen keeps the empty name."""

    launches: dict[str, Launch] = {}
    senders: dict[int, str] = {}
    """The one that was heard least recently is first."""
    doubt: Doubt | None = None
    count: int = 1

    def place(self, pieces: list[Piece]) -> Placed:
        """Takes the pieces in the order of their arrival."""
        attempts: list[str] = []
        in_doubt: list[int] = []
        outcomes: list[str] = []
        had_doubt = self.doubt is not None
        for piece in pieces:
            decided: list[str] = []
            attempt = self._place(piece, decided)
            if decided:
                for place in in_doubt:
                    attempts[place] = decided[0]
                in_doubt = []
                outcomes += decided
            if self.doubt is not None and attempt is None:
                if self.doubt.suspicion != "none":
                    in_doubt.append(len(attempts))
                attempt = self.doubt.host
            attempts.append(decided[-1] if attempt is None else attempt)
        return Placed(attempts, in_doubt, outcomes[0] if had_doubt and outcomes else None)

    def give_up(self) -> str | None:
        """Ends a doubt that has gone quiet, and returns the attempt of what it held."""
        return None if self.doubt is None else self._dismiss(self.doubt)

    def _place(self, piece: Piece, decided: list[str]) -> str | None:
        """None if the piece joined a doubt. `decided` gets the attempt of each doubt that ended."""
        if not self.launches:
            if not piece.samples:
                return ""
            self.launches[""] = Launch(piece.born or piece.time)
            return self._accept("", piece)
        if (doubt := self.doubt) is not None and piece.sender in doubt.senders:
            if self._goes_on(doubt, piece):
                self._add_to_doubt(doubt, piece, decided)
                return None
            decided.append(self._dismiss(doubt))
        name = self._host_of(piece)
        suspicion = self._suspect(name, piece)
        if (doubt := self.doubt) is not None:
            if (
                suspicion is None
                or name != doubt.host
                or (doubt.suspicion == "beside" and piece.sender in self.senders)
            ):
                if piece.samples and name == doubt.host and self._is_refuted(doubt, piece):
                    decided.append(self._dismiss(doubt))
                return self._accept(name, piece)
            if suspicion not in (doubt.suspicion, "none", "redo"):  # It says more than what is in doubt.
                decided.append(self._dismiss(doubt))
        if suspicion is None:
            return self._accept(name, piece)
        self.doubt = self.doubt or Doubt(name, suspicion, Launch(piece.born or piece.time))
        self._add_to_doubt(self.doubt, piece, decided)
        return None

    def _host_of(self, piece: Piece) -> str:
        """A process stays with its launch. Otherwise it is the nearest of the launches that were running then."""
        known = self.senders.get(piece.sender)
        if known in self.launches and (piece.born or len(self.launches) == 1):
            return known
        begun = {name: one for name, one in self.launches.items() if one.born <= piece.time}
        newest = max([one.born for one in begun.values()], default=0)
        running = [name for name, one in begun.items() if one.steps.end > newest or one.born == newest]
        if known in running and (piece.is_timed or known == running[-1]):
            return known
        if not running:
            return min(self.launches, key=lambda name: self.launches[name].born)
        return min(running[::-1], key=lambda name: abs(self.launches[name].steps.step_at(piece.time) - piece.step))

    def _suspect(self, name: str, piece: Piece) -> Suspicion | None:
        """None if the piece is plainly this launch's, and `none` if it is odd but cannot be another's."""
        launch, is_known = self.launches[name], self.senders.get(piece.sender) == name
        steps = launch.steps
        lag, is_after = steps.step_at(piece.time) - piece.step, piece.time >= steps.end
        if len(steps) > 1 and piece.step > steps.head + _NEAR_STEPS * steps.stride:
            return "beside" if piece.is_timed and not is_known else "none"
        if piece.born is not None and not is_known:
            # Shards of one launch begin at the same step too, and a quick one may be over before the next has begun.
            pause = _RELAUNCH_SECONDS if piece.step == steps.first else 0
            if piece.end < launch.born - pause:
                return "earlier"
            if piece.born > steps.end + pause and lag >= 0:
                return "restart"
            behind = steps.step_at(piece.born - _BESIDE_SECONDS) - piece.step
            if piece.born <= steps.end and behind > max(launch.lateness, 1):
                return "beside"
        if lag <= launch.lateness:
            return None
        if piece.born is None and piece.is_timed and not is_known and lag > _NEAR_STEPS:
            if is_after:
                return "redo"
            return "beside" if steps.step_at(piece.time - _PAUSE_SECONDS) > piece.step else "none"
        # Another worker's log begins at the first step too, and without times only its sender tells it apart.
        has_paused = piece.is_timed and piece.time - steps.end >= _PAUSE_SECONDS
        goes_back = piece.step > steps.first and (piece.is_timed or (is_known and not launch.is_unordered))
        goes_back &= launch.passed_again is None or not 0 <= piece.step - launch.passed_again <= steps.stride
        return "redo" if is_after and (has_paused or goes_back) else "none"

    def _goes_on(self, doubt: Doubt, piece: Piece) -> bool:
        """Whether the sender goes on from the steps in doubt, and has not returned to its launch's."""
        host, own = self.launches[doubt.host], doubt.launch.steps
        if doubt.suspicion == "earlier":
            return piece.end < host.born
        if not own:
            return self._suspect(doubt.host, piece) is not None
        if len(own) > _NEAR_STEPS:
            return False
        if own.first > host.steps.head:
            return piece.step > host.steps.head + _NEAR_STEPS * host.steps.stride
        is_near = host.steps.head - piece.step <= host.lateness
        return not is_near or (piece.step <= host.steps.next_after(own.head) and piece.step <= host.steps.head)

    def _is_refuted(self, doubt: Doubt, piece: Piece) -> bool:
        """The launch has been heard again, so it was not resumed. Far away, another may still be running beside it."""
        own, host = doubt.launch.steps, self.launches[doubt.host]
        if doubt.suspicion == "earlier":
            return bool(own) and abs(piece.step - own.head) <= 1 and piece.step >= host.steps.head
        if own and abs(host.steps.head - own.head) > max(host.lateness, 1):
            is_strange = doubt.senders.isdisjoint(self.senders)
            is_far = abs(host.steps.head - own.head) > _NEAR_STEPS and piece.is_timed
            if is_strange and (doubt.suspicion in ("restart", "beside") or (doubt.suspicion == "redo" and is_far)):
                doubt.suspicion = "beside"
                return host.steps.head - doubt.host_head > 4 * _NEAR_STEPS * host.steps.stride
        return True

    def _is_proven(self, doubt: Doubt) -> bool:
        host, own = self.launches[doubt.host], doubt.launch.steps
        steps, finished = host.steps, own.marks[:-1]
        if doubt.disorder > sum([mark.samples for mark in own.marks]) * _MOST_DISORDER:
            return False
        if doubt.suspicion == "earlier":
            return len(own.full_steps() & steps.full_steps()) > 1
        if doubt.suspicion == "beside" and own.first > steps.head:
            return len(finished) > 1 and steps.end > own.marks[1].time and min(one.samples for one in finished) > 1
        if not (sizes := steps.sizes_beside(own.head)) or doubt.suspicion == "none":
            return False
        usual = median_high(sizes)
        share = max(usual / max(list(self.senders.values()).count(doubt.host), 1) / 2, _FEWEST_REDONE / 2)
        least = max(usual / 2, _FEWEST_REDONE) if doubt.suspicion == "redo" else share
        redone = sum(
            [
                mark.samples >= least
                and (before := steps.size(mark.step)) > 0
                and before + mark.samples > usual * (1.4 if doubt.suspicion == "redo" else 1)
                and own.size(steps.next_after(mark.step)) > 0
                for mark in finished
            ]
        )
        if doubt.suspicion == "redo":  # Rows in no order of steps raise one false alarm after another.
            return redone > 0 and len(steps) >= _FEWEST_STEPS and host.false_alarms <= len(steps) / 2
        if doubt.suspicion == "beside":
            return redone > 1
        before, again = steps.size(own.head), own.marks[-1].samples
        is_too_much = before > 1 and before + again > max(sizes) ** 2 / min(sizes)
        return redone > 0 or (len(sizes) > 1 and is_too_much and again >= max(0.9 * usual, _FEWEST_REDONE))

    def _accept(self, name: str, piece: Piece) -> str:
        if piece.samples:
            launch = self.launches[name]
            launch.steps.add(piece.step, piece.time, piece.end, piece.samples)
            if piece.born and name == min(self.launches, key=lambda name: self.launches[name].born):
                launch.born = min(launch.born, piece.born)
            self._remember(piece.sender, name)
        return name

    def _add_to_doubt(self, doubt: Doubt, piece: Piece, decided: list[str]) -> None:
        host = self.launches[doubt.host]
        if len(doubt.senders) < _MOST_SENDERS:
            doubt.senders.add(piece.sender)
        if piece.samples:
            doubt.is_timed &= piece.is_timed
            doubt.disorder += piece.samples * (bool(doubt.launch.steps) and piece.step < doubt.launch.steps.head)
            doubt.launch.steps.add(piece.step, piece.time, piece.end, piece.samples)
            doubt.host_head, doubt.last_step = host.steps.head, piece.step
            doubt.lateness = max(doubt.lateness, host.steps.step_at(piece.time) - piece.step)
            if self._is_proven(doubt):
                decided.append(self._confirm(doubt))

    def _dismiss(self, doubt: Doubt) -> str:
        self.doubt, host, own = None, self.launches[doubt.host], doubt.launch.steps
        is_stray = own and own.first > host.steps.head and len(own) <= _NEAR_STEPS
        if own and not is_stray:
            host.false_alarms += 1
            host.passed_again = doubt.last_step if len(own) > _NEAR_STEPS else None
            if doubt.suspicion == "earlier":
                host.born = min(host.born, doubt.launch.born)
            host.is_unordered |= doubt.lateness > 1 and not doubt.is_timed
            if doubt.lateness <= _NEAR_STEPS:
                host.lateness = max(host.lateness, doubt.lateness)
            for mark in own.marks:
                host.steps.add(mark.step, mark.time, own.end, mark.samples)
            for sender in doubt.senders:
                self._remember(sender, doubt.host)
        return doubt.host

    def _confirm(self, doubt: Doubt) -> str:
        self.doubt, self.count, host = None, self.count + 1, self.launches[doubt.host]
        name = f"launch-{self.count}"
        self.launches[name] = doubt.launch
        if doubt.suspicion in ("redo", "restart"):  # Its other workers may have begun before the first that we read.
            doubt.launch.born, doubt.launch.lateness = host.steps.end, host.lateness
        for sender in doubt.senders:
            self._remember(sender, name)
        if len(self.launches) > _MOST_LAUNCHES:
            del self.launches[min(self.launches.keys() - {name}, key=lambda one: (self.launches[one].steps.end, one))]
        return name

    def _remember(self, sender: int, name: str) -> None:
        self.senders.pop(sender, None)
        self.senders[sender] = name
        if len(self.senders) > _MOST_SENDERS:
            del self.senders[next(iter(self.senders))]
