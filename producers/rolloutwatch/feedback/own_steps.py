"""Tells this launch's steps from those that an earlier launch of the run left behind."""

from pathlib import Path

from rolloutwatch.client import transcripts
from rolloutwatch.client.launch import Launch
from rolloutwatch.feedback.run_reader import Document, RunReader
from rolloutwatch.settings import Destination
from rolloutwatch.transport import local_log
from rolloutwatch.transport.rolling import begun_at
from rolloutwatch_core.formats.batch import decode_batch

_ROUNDING = 2e-6
"""A file's name gives its time in whole microseconds."""


class OwnSteps:
    """Attempts decide. Without them, the samples that the run held before this launch are the earlier launch's.

    A sample's `time` cannot settle that alone, since a trainer may send any time, and a worker's clock may be behind.
    """

    def __init__(self, run: str, attempt: str | None, destination: Destination, launch: Launch) -> None:
        self._run, self._attempt, self._destination, self._launch = run, attempt, destination, launch
        self._earlier: dict[tuple[str, int], int] | None = None
        """By split and step: how many samples it held at the first look, if any may be an earlier launch's."""

    def look(self, reader: RunReader) -> None:
        """Call it before each read. The first notes which steps are there already."""
        if self._earlier is None and self._attempt is None:
            document = reader.read(self._run, 0) if self._may_have_run_before() else None
            steps = document["steps"] if document else []
            self._earlier = {(step["split"], step["step"]): step["metrics"]["samples"] for step in steps}

    def sent_all(self, step: Document) -> bool:
        if self._attempt is not None and step["attempt"] is not None:
            return bool(step["attempt"] == self._attempt)
        return (
            step["first_time"] >= self._launch.began
            or self._sent_here(step) >= step["metrics"]["samples"]
            or (self._earlier is not None and (step["split"], step["step"]) not in self._earlier)
        )

    def sent_any(self, step: Document) -> bool:
        if self._attempt is not None and step["attempt"] is not None:
            return bool(step["attempt"] == self._attempt)
        return (
            step["last_time"] >= self._launch.began
            or self._sent_here(step) > 0
            or (
                self._earlier is not None
                and self._earlier.get((step["split"], step["step"])) != step["metrics"]["samples"]
            )
        )

    def _sent_here(self, step: Document) -> int:
        return self._launch.sent.get((self._run, step["split"], step["step"]), 0)

    def _may_have_run_before(self) -> bool:
        """The local log can tell, by the files that were begun before this launch."""
        if self._destination.is_remote:
            return True
        paths = (path for path in self._destination.directory.rglob("*") if path.suffix != transcripts.SUFFIX)
        older = (path for path in paths if begun_at(path) < self._launch.began - _ROUNDING and path.is_file())
        return any(_may_hold(path, self._run) for path in older)


def _may_hold(path: Path, run: str) -> bool:
    try:
        with path.open("rb") as file:
            frames = local_log.read_frames(file, 0, final=False)
            return any(frame.record and decode_batch(frame.record).run == run for frame in frames)
    except (OSError, ValueError):  # It is no log, so there is no telling.
        return True
