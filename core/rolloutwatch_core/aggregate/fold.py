"""Folds columns of samples into a summary for each step.

Numpy does the work for all runs, steps and sources together; Python only builds the results.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rolloutwatch_core.aggregate import groups
from rolloutwatch_core.aggregate.bins import Bins, dense
from rolloutwatch_core.aggregate.columns import Array, Columns, Entries, Label
from rolloutwatch_core.aggregate.stats import Stats
from rolloutwatch_core.aggregate.summary import (
    EXAMPLES_KEPT,
    UNKNOWN_REASON,
    Example,
    FlagCounts,
    Listed,
    Outcome,
    Slice,
    StepKey,
    Summary,
    Tally,
    ToolCounts,
    WorkerCounts,
)
from rolloutwatch_core.schema.sample import INVALID_BIT, NUMBER_FIELDS

V = TypeVar("V")


class Fold:
    """Some samples, with the defaults applied and the columns that follow from them. `runs` numbers each one's run."""

    def __init__(self, columns: Columns, runs: Array) -> None:
        self.columns, self.runs = columns, runs
        self.labels = labels = columns.labels
        self.deferred = columns["deferred"] > 0
        self.reward = np.where(self.deferred, np.nan, columns["reward"])
        self.missing = np.isnan(self.reward) & ~self.deferred
        self.errored = labels["error_type"].is_set()
        self.empty = columns["response_tokens"] == 0
        self.tool_failed = columns["tool_errors"] > 0
        turns_absent = np.isnan(columns["turns"]) & (columns["invalid"] & INVALID_BIT["turns"] == 0)
        self.turns = np.where(turns_absent, 1, np.floor(columns["turns"]))
        self.stop_reason = labels["stop_reason"].renamed(
            [name or UNKNOWN_REASON for name in labels["stop_reason"].names]
        )

    @cached_property
    def _steps(self) -> Bins:
        return Bins(self.runs, self.labels["attempt"].codes, self.labels["split"].codes, dense(self.columns["step"]))

    @cached_property
    def _cells(self) -> Bins:
        return Bins(self._steps.index, self.labels["source"].codes)

    def summaries(self) -> dict[int, dict[StepKey, Summary]]:
        """By run."""
        columns, steps, cells = self.columns, self._steps, self._cells
        keys = map(
            StepKey,
            self.labels["attempt"].at(steps.rows),
            self.labels["split"].at(steps.rows),
            columns["step"][steps.rows].tolist(),
        )
        sources = _nested(steps, cells.rows, self.labels["source"].at(cells.rows), self._slices())
        summaries: dict[int, dict[StepKey, Summary]] = {}
        for run, key, slices, workers, most_turns, slowest, minutes in zip(
            self.runs[steps.rows].tolist(),
            keys,
            sources,
            self._workers(),
            self._extremes(columns["turns"]),
            self._extremes(columns["duration"]),
            steps.histograms(columns["time"] // 60),
            strict=True,
        ):
            summary = Summary(slices, groups.GroupCounts(), workers, most_turns, slowest, list(minutes))
            summaries.setdefault(run, {})[key] = summary.capped()
        return summaries

    def _slices(self) -> list[Slice]:
        columns, cells = self.columns, self._cells
        reported = {
            "turns": ~np.isnan(columns["turns"]),
            "stop_reason": self.labels["stop_reason"].is_set(),
            "dropped": columns["dropped"] >= 0,
            "repetitive": columns["repetitive"] >= 0,
        }
        any_invalid = int(np.bitwise_or.reduce(columns["invalid"]))
        invalid = {field: columns["invalid"] & bit > 0 for field, bit in INVALID_BIT.items() if any_invalid & bit}
        return list(
            map(
                Slice,
                cells.count(),
                [0] * cells.size,
                self._outcomes(),
                cells.histograms(self.turns),
                cells.stats(self.reward),
                cells.sketches(columns["response_tokens"]),
                cells.sketches(columns["duration"]),
                cells.stats(columns["prompt_tokens"]),
                cells.stats(columns["tool_calls"]),
                cells.stats(columns["tool_errors"]),
                cells.count(self.tool_failed),
                cells.stats(columns["staleness"]),
                cells.stats(columns["time"]),
                self._stats_by_name("extras"),
                self._extras_on_errors(),
                _counts_by_name(cells, reported),
                _counts_by_name(cells, invalid),
                [groups.GroupCounts()] * cells.size,
                *zip(*self._group_tables(cells, np.arange(len(columns))), strict=True),
                self._by_name(columns.entries.get("tools"), self._tool_counts),
                self._stats_by_name("timings"),
                self._numbers(),
                cells.count(self._is_scanned),
                self._by_name(self._flags, self._flag_counts),
                self._listed(),
            )
        )

    @cached_property
    def _outcome_columns(self) -> tuple[list[Label], list[Array]]:
        columns = self.columns
        names = [self.stop_reason, self.labels["error_type"], self.labels["cause"]]
        return names, [self.missing, self.deferred, self.empty, columns["dropped"] > 0, columns["repetitive"] > 0]

    def _outcomes_at(self, rows: Array) -> list[Outcome]:
        names, marks = self._outcome_columns
        return list(map(Outcome, *(label.at(rows) for label in names), *(mark[rows].tolist() for mark in marks)))

    def _outcomes(self) -> list[dict[Outcome, Tally]]:
        columns, (names, marks) = self.columns, self._outcome_columns
        bins = Bins(self._cells.index, *(label.codes for label in names), *marks)
        outcomes = self._outcomes_at(bins.rows)
        rewards = bins.stats(self.reward)
        highest = np.array([reward.high for reward in rewards])
        chosen = bins.lowest(columns["fingerprint"], np.array([outcome.examples_kept for outcome in outcomes]))
        tallies = map(
            Tally,
            bins.count(),
            map(int, bins.sum(columns["response_tokens"])),
            bins.sum(columns["duration"]),
            rewards,
            bins.count(self.reward == highest[bins.index]),
            bins.split(bins.index[chosen], self._examples(chosen)),
        )
        return _nested(self._cells, bins.rows, outcomes, list(tallies))

    def _by_name(
        self, entries: Entries | None, summarise: Callable[[Bins, Entries], Iterable[V]]
    ) -> list[dict[str, V]]:
        """For each cell, what `summarise` makes of each name's entries."""
        if entries is None:
            return [{}] * self._cells.size
        bins = Bins(self._cells.index[entries.rows], entries.names.codes)
        return _nested(
            self._cells, entries.rows[bins.rows], entries.names.at(bins.rows), list(summarise(bins, entries))
        )

    def _stats_by_name(self, field: str) -> list[dict[str, Stats]]:
        return self._by_name(self.columns.entries.get(field), lambda bins, entries: bins.stats(entries.numbers[:, 0]))

    def _extras_on_errors(self) -> list[dict[str, int]]:
        if not self.errored.any():
            return [{}] * self._cells.size
        extras = self.columns.entries.get("extras")
        found = self._by_name(extras, lambda bins, entries: bins.count(self.errored[entries.rows]))
        return [{name: count for name, count in counts.items() if count} for counts in found]

    def _tool_counts(self, bins: Bins, entries: Entries) -> Iterable[ToolCounts]:
        calls, errors, seconds = entries.numbers.T
        used = calls != 0  # A tool that is named without its calls was used.
        return map(
            ToolCounts,
            map(int, bins.sum(calls)),
            map(int, bins.sum(errors)),
            bins.sum(seconds),
            bins.count(used),
            bins.count(errors > 0),
            bins.stats(np.where(used, self.reward[entries.rows], np.nan)),
            bins.count(~np.isnan(seconds)),
        )

    def _numbers(self) -> list[dict[str, Stats]]:
        found = {field: self._stats_by_name(field) for field in NUMBER_FIELDS}
        cells = range(self._cells.size)
        return [{field: stats[cell][""] for field, stats in found.items() if "" in stats[cell]} for cell in cells]

    @cached_property
    def _group_keys(self) -> Array:
        label = self.labels["group"]
        keys: Array = groups.group_keys(label.names)[label.codes]
        return keys

    def _group_tables(self, bins: Bins, rows: Array) -> list[groups.Table]:
        """For each bin. `rows` has the sample of each of the things that were binned."""
        grouped = self.labels["group"].is_set()[rows]
        rows = rows[grouped]
        troubles = (
            self.missing * groups.MISSING
            + self.errored * groups.ERRORED
            + self.empty * groups.EMPTY
            + self.tool_failed * groups.TOOL_FAILED
        )
        keys = self._group_keys[rows]
        return groups.tables_of(bins.index[grouped], bins.size, keys, self.reward[rows], troubles[rows])

    @cached_property
    def _flags(self) -> Entries | None:
        """Without the entries that only say that a sample was scanned."""
        entries = self.columns.entries.get("flags")
        if entries is None or not len(raised := np.flatnonzero(entries.names.is_set())):
            return None
        return entries.take(raised)

    @cached_property
    def _is_scanned(self) -> Array:
        is_scanned = np.zeros(len(self.columns), bool)
        if entries := self.columns.entries.get("flags"):
            is_scanned[entries.rows] = True
        return is_scanned

    def _flag_counts(self, bins: Bins, entries: Entries) -> Iterable[FlagCounts]:
        chosen = bins.lowest(self.columns["fingerprint"][entries.rows], EXAMPLES_KEPT)
        examples = bins.split(bins.index[chosen], self._examples(entries.rows[chosen]))
        tables = self._group_tables(bins, entries.rows)
        return map(FlagCounts, bins.count(), bins.stats(self.reward[entries.rows]), examples, tables)

    def _listed(self) -> list[dict[Listed, int]]:
        is_listed = self.deferred.copy()
        if self._flags:
            is_listed[self._flags.rows] = True
        if not is_listed.any():
            return [{}] * self._cells.size
        rows, listed = np.flatnonzero(is_listed), [Counter[Listed]() for _ in range(self._cells.size)]
        tools = self.columns.entries.get("tools")
        used = tools and tools.take(np.flatnonzero((tools.numbers[:, 0] != 0) & self.deferred[tools.rows]))
        flags_of, tools_of = _names_by_row(self._flags), _names_by_row(used)
        for row, cell, group, outcome, is_scanned in zip(
            rows.tolist(),
            self._cells.index[rows].tolist(),
            self.labels["group"].at(rows),
            self._outcomes_at(rows),
            self._is_scanned[rows].tolist(),
            strict=True,
        ):
            if identifier := self.columns.ids[row]:
                flags = flags_of.get(row, ()) if is_scanned else None
                listed[cell][Listed(identifier, group, outcome, flags, tools_of.get(row, ()))] += 1
        return list(map(dict, listed))

    def _workers(self) -> list[dict[str, WorkerCounts]]:
        label = self.labels["worker"]
        bins = Bins(self._steps.index, label.codes)
        counts = map(WorkerCounts, bins.count(), *map(bins.count, (self.missing, self.errored, self.empty)))
        by_step = _nested(self._steps, bins.rows, label.at(bins.rows), list(counts))
        for workers in by_step:
            workers.pop("", None)
        return by_step

    def _extremes(self, values: Array) -> list[list[Example]]:
        chosen = self._steps.highest(values, self.columns["fingerprint"], EXAMPLES_KEPT)
        return self._steps.split(self._steps.index[chosen], self._examples(chosen))

    def _examples(self, chosen: Array) -> list[Example]:
        columns, rows = self.columns, chosen.tolist()
        error_types = self.labels["error_type"].at(chosen)
        return list(
            map(
                Example,
                columns["fingerprint"][chosen].tolist(),
                [columns.ids[row] for row in rows],
                *(self.labels[label].at(chosen) for label in ("group", "source", "worker")),
                self.stop_reason.at(chosen),
                [columns.errors[row] or kind for row, kind in zip(rows, error_types, strict=True)],
                _or_none(self.reward[chosen], float),
                _or_none(columns["turns"][chosen], int),
                _or_none(columns["response_tokens"][chosen], int),
                _or_none(columns["duration"][chosen], float),
            )
        )


def _nested(outer: Bins, rows: Array, keys: list[Any], values: list[Any]) -> list[dict[Any, Any]]:
    """A mapping for each outer bin. `rows` has a row of each finer bin that the keys and values describe."""
    return [dict(pairs) for pairs in outer.split(outer.index[rows], list(zip(keys, values, strict=True)))]


def _names_by_row(entries: Entries | None) -> dict[int, tuple[str, ...]]:
    names: dict[int, tuple[str, ...]] = {}
    for row, code in zip(entries.rows.tolist(), entries.names.codes.tolist(), strict=True) if entries else ():
        names[row] = (*names.get(row, ()), entries.names.names[code])  # type: ignore[union-attr]
    return {row: tuple(sorted(own)) for row, own in names.items()}


def _counts_by_name(bins: Bins, conditions: dict[str, Array]) -> list[dict[str, int]]:
    results: list[dict[str, int]] = [{} for _ in range(bins.size)]
    for name, condition in conditions.items():
        for result, count in zip(results, bins.count(condition), strict=True):
            if count:
                result[name] = count
    return results


def _or_none(values: Array, kind: type) -> list[Any]:
    return [kind(value) if value == value else None for value in values.tolist()]
