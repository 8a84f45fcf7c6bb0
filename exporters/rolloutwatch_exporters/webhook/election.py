"""Chooses the one replica that posts, with no other right than to read and write the marks topic."""

import time
import uuid

from rolloutwatch_exporters.marks_topic import MarksTopic

LEASE_SECONDS = 12.0
"""A replica that has sent no heartbeat for this long is taken for dead."""
_HEARTBEATS_IN_A_LEASE = 4


class Election:
    """Each replica sends heartbeats under a key of its own, and the one that joined first leads.

    A replica's rank is the offset of its first heartbeat, which the later ones repeat. It has read the topic up to
    there before it counts, so it knows every replica ahead of it, and no two clocks are ever compared.
    """

    def __init__(self, topic: MarksTopic, prefix: str) -> None:
        self._topic, self._prefix, self._name = topic, prefix, uuid.uuid4().hex
        self._heard: dict[str, tuple[int, float]] = {}
        """The offset of each replica's last heartbeat, and when it was read."""
        self._next_heartbeat = 0.0

    def leads(self, is_fit: bool) -> bool:
        self._topic.read()
        if time.monotonic() >= self._next_heartbeat or self._name not in self._ranks():
            self._send_heartbeat(self._ranks().get(self._name) if is_fit else None)
        now, marks = time.monotonic(), self._topic.under(self._prefix)
        known = {name: heard for name, heard in self._heard.items() if name in marks and heard[0] == marks[name].offset}
        self._heard = {name: known.get(name, (mark.offset, now)) for name, mark in marks.items()}
        dead = [name for name, (_, at) in self._heard.items() if now - at > LEASE_SECONDS and name != self._name]
        self._topic.write({self._prefix + name: None for name in dead})
        ranks = self._ranks()
        return self._name in ranks and ranks[self._name] == min(ranks.values())

    def interrupt(self) -> None:
        """While this replica cannot hear the others, their silence says nothing."""
        self._heard.clear()

    def resign(self) -> None:
        if self._name in self._ranks():
            self._topic.write({self._prefix + self._name: None})

    def _send_heartbeat(self, rank: int | None) -> None:
        """Without a rank, it goes to the back of the line."""
        self._topic.write({self._prefix + self._name: b"new" if rank is None else b"%d" % rank})
        self._next_heartbeat = time.monotonic() + LEASE_SECONDS / _HEARTBEATS_IN_A_LEASE

    def _ranks(self) -> dict[str, int]:
        marks = self._topic.under(self._prefix)
        return {name: int(mark.value) if mark.value.isdigit() else mark.offset for name, mark in marks.items()}
