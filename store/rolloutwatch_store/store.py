"""A monitor that also keeps a row for each rollout."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from rolloutwatch_core.config import Config
from rolloutwatch_core.formats.batch import Batch, Undecodable
from rolloutwatch_core.query.monitor import Monitor, RunReport
from rolloutwatch_core.runs.run_index import Reading
from rolloutwatch_core.runs.views import RunView
from rolloutwatch_core.state.records import Key
from rolloutwatch_store.rows import Rows, Suspects

KAFKA_ROWS = "rollouts topic"
"""The partition under which a feed of Kafka applies rows, which come apart from their summaries."""


class Store(Monitor, AbstractContextManager["Store"]):
    """The one interface of `serve` and `report`. This class lasts as long as its process; `open_store` gives one that
    outlives it.
    """

    folder: Path | None = None
    """Private, and there for as long as the store is."""

    def __init__(self, config: Config, rows: Rows | None = None) -> None:
        super().__init__(config)
        self.rows = rows
        self._problem: str | None = None
        self._disk_problem: str | None = None
        self.keeps_rows = rows is not None
        self.suspects = None if rows is None else Suspects(rows, self)
        self.closing = ExitStack()
        if rows is not None:
            self.closing.callback(rows.close)

    @classmethod
    def temporary(cls, config: Config, rows: bool = True) -> "Store":
        return cls(config, Rows(None, config.rows) if rows and config.rows.enabled else None)

    @property
    def takes_rows(self) -> bool:
        return self.rows is not None and not self.rows.is_clogged

    @property
    def problem(self) -> str | None:
        return self._disk_problem or self._problem or (self.rows.problem if self.rows else None)

    @problem.setter
    def problem(self, problem: str | None) -> None:
        self._problem = problem

    def __exit__(self, *_: object) -> None:
        self.closing.close()

    def apply(
        self,
        partition: str,
        records: Iterable[tuple[Key, bytes | None]],
        *,
        replace: bool = False,
        rows: Sequence[Batch] = (),
        positions: Mapping[str, bytes | None] | None = None,
        readings: Mapping[str, Reading] | None = None,
    ) -> list[Undecodable]:
        records = list(records)
        with self._lock:
            if self.rows is not None:
                if replace:
                    self.rows.drop(partition)
                for key, value in records:
                    if key.kind == "run" and value is None:
                        self.rows.drop_run(key.run, None if self.status.end_offsets is not None else partition)
                self.rows.append(partition, rows)
            self._save_positions(positions or {})
            return super().apply(partition, records, replace=replace, readings=readings)

    def commit(self) -> None:
        """The order makes the rows equal the summaries after a crash at any point.

        1. The rows write what they were given, under a new mark.
        2. One transaction saves that mark with the summaries, the checks' state and the feed's positions.
        3. The rows show it to queries. Opened again, they drop whatever lies past the saved mark.

        If one of these fails, as on a full disk, the rest wait for a later call.
        """
        with self._lock:
            if self._save(self.rows.commit() if self.rows else 0) and self.rows is not None:
                self.rows.confirm()

    def judge(self, view: RunView, now: float | None) -> RunReport:
        """A live report has the suspects that are known so far: no alert waits for the rows."""
        return self.with_suspects(super().judge(view, now), math.inf if now is None else 0)

    def with_suspects(self, report: RunReport, seconds: float) -> RunReport:
        return self.suspects.of(report, seconds) if self.suspects and report.diagnosis.findings else report

    def chart(self, run: str, name: str) -> bytes | None:
        """What `save_chart` was given."""
        return None

    def save_chart(self, run: str, name: str, table: bytes) -> None:
        pass

    def _save_positions(self, positions: Mapping[str, bytes | None]) -> None:
        pass

    def _save(self, rows_mark: int | None) -> bool:
        return rows_mark is not None
