"""The Parquet files' columns, and how batches become them. docs/causes.md describes the columns."""

import numpy as np

from rolloutwatch_core.aggregate.columns import Array, Columns, Label
from rolloutwatch_core.aggregate.summary import UNKNOWN_REASON
from rolloutwatch_store.rows import error_patterns
from rolloutwatch_store.rows.engine import Session

_COUNTS = ("turns", "prompt_tokens", "response_tokens", "tool_calls", "tool_errors", "staleness")


def mark(name: str, value: str = "''") -> str:
    """Takes and gives SQL. A row's marks are joined into one text, which is searched ten times faster than a list."""
    return f"'/' || url_encode({name}) || '=' || url_encode({value}) || ';'"


_MARKS = {
    "tools": {
        "tools_called": f"if(calls IS DISTINCT FROM 0, {mark('name')}, NULL)",
        "tools_failed": f"if(errors > 0, {mark('name')}, NULL)",
    },
    "tags": {"tag_values": mark("key", "value")},
}
_ADDED_COLUMNS = "NULL::VARCHAR[] AS flags, NULL::INTEGER AS pattern_version"
"""Earlier releases wrote files without these."""
_ENTRIES = {
    "tools": {"name": "VARCHAR", "calls": "BIGINT", "errors": "BIGINT", "seconds": "DOUBLE"},
    "tags": {"key": "VARCHAR", "value": "VARCHAR"},
    "timings": {"key": "VARCHAR", "value": "DOUBLE"},
    "extras": {"key": "VARCHAR", "value": "DOUBLE"},
}
OWN_COLUMNS = "origin, tools_called, tools_failed, tag_values"
"""Those that no answer shows."""

ROLLUPS = {
    "visits": """
        SELECT attempt, split, source, step, task,
            md5_number_lower(concat(length(task), ' ', task, source)) AS task_key,
            count(*)::INTEGER AS samples, count(reward)::INTEGER AS scored,
            sum(reward) AS reward, min(reward) AS low, max(reward) AS high, count(error_type)::INTEGER AS errors,
            sum(coalesce(prompt_tokens, 0) + coalesce(response_tokens, 0))::DOUBLE AS tokens
        FROM {rows} GROUP BY attempt, split, source, step, task
    """,
    "tools": """
        SELECT attempt, split, source, step, tool.name, sum(tool.calls)::BIGINT AS calls,
            sum(tool.errors)::BIGINT AS errors, sum(tool.seconds) AS seconds,
            count(*) FILTER (tool.calls IS DISTINCT FROM 0) AS used,
            count(reward) FILTER (tool.calls IS DISTINCT FROM 0) AS scored,
            sum(reward) FILTER (tool.calls IS DISTINCT FROM 0) AS reward
        FROM (SELECT attempt, split, source, step, reward, unnest(tools) AS tool FROM {rows}) GROUP BY ALL
        UNION ALL BY NAME SELECT attempt, split, source, step, count(*) AS used FROM {rows} GROUP BY ALL
    """,
}
"""Sums that are kept beside each full file, so that a view of a whole run need not read every row.

Among the tools, the one without a name is used by every rollout.
"""


def _texts(label: Label) -> Array:
    texts: Array = np.array(label.names, object)[label.codes]
    return texts


def _entries(session: Session, columns: Columns, field: str) -> str:
    """A query for each row's list of entries, and for the marks that come of them."""
    parts, marks = _ENTRIES[field], _MARKS.get(field, {})
    kind = f"STRUCT({', '.join(f'{name} {kind}' for name, kind in parts.items())})"
    if (entries := columns.entries.get(field)) is None:
        return f"(SELECT -1 AS row, []::{kind}[] AS {field}, {''.join(f'NULL::VARCHAR AS {name}, ' for name in marks)})"
    keys = entries.rows * len(entries.names.names) + entries.names.codes
    if len(firsts := np.unique(keys, return_index=True)[1]) < len(keys):  # A map holds each name once.
        entries = entries.take(firsts)
    values = [np.array(entries.texts, object)] if entries.texts else map(np.ascontiguousarray, entries.numbers.T)
    table = session.register({"row": entries.rows, **dict(zip(parts, [_texts(entries.names), *values], strict=True))})
    joined = "".join(f"string_agg({mark}, '') AS {name}, " for name, mark in marks.items())
    return f"(SELECT row, {joined} list(({', '.join(parts)})::{kind}) AS {field} FROM {table} GROUP BY row)"


def _flags(session: Session, columns: Columns) -> str:
    """A query for the flags of each row that was scanned."""
    if (entries := columns.entries.get("flags")) is None:
        return "(SELECT -1 AS row, NULL::VARCHAR[] AS flags)"
    table = session.register({"row": entries.rows, "name": _texts(entries.names)})
    return f"(SELECT row, list_sort(list_distinct(list(nullif(name, '')))) AS flags FROM {table} GROUP BY row)"


def as_of_today(stored: str) -> str:
    """The rows of this query of files, whichever release wrote them."""
    return f"(SELECT {error_patterns.UP_TO_DATE} FROM ({stored} UNION ALL BY NAME SELECT {_ADDED_COLUMNS} WHERE false))"


def _patterns(table: str) -> str:
    """A query for each distinct error's pattern."""
    messages = f"SELECT DISTINCT error AS message FROM {table} WHERE error != ''"
    return f"(SELECT message, {error_patterns.pattern_of('message')} AS pattern FROM ({messages}))"


def select(session: Session, columns: Columns, origins: Array) -> str:
    """A query for these samples' rows, in their order. DuckDB reads NaN as null."""
    labels = {**columns.labels, "task": columns.texts("task"), "transcript": columns.texts("transcript")}
    deferred = columns["deferred"] > 0
    table = session.register(
        {
            **{name: _texts(label) for name, label in labels.items()},
            **{name: np.floor(columns[name]) for name in _COUNTS},
            **{name: columns[name] for name in ("step", "duration", "time", "dropped", "repetitive")},
            "row": np.arange(len(columns)),
            "id": np.array(columns.ids, object),
            "error": np.array(columns.errors, object),
            "reward": np.where(deferred, np.nan, columns["reward"]),
            "deferred": deferred,
            "origin": origins,
        }
    )

    def each(template: str, names: str) -> list[str]:
        return [f"{template} AS {{0}}".format(f'"{name}"') for name in names.split()]

    text = "nullif({0}, '')"
    fields = [
        *each(text, "attempt split source"),
        "step",
        *each(text, "id group task worker"),
        "reward, deferred",
        f"coalesce(nullif(stop_reason, ''), {session.bind(UNKNOWN_REASON)}) AS stop_reason",
        *each(text, "cause error_type error"),
        "coalesce(pattern, nullif(error_type, '')) AS error_pattern",
        *each("{0}::BIGINT", " ".join(_COUNTS)),
        'duration, "time"',
        *each("nullif({0}, -1)::BOOLEAN", "dropped repetitive"),
        *each("coalesce({0}, [])", "tools"),
        *each("map_from_entries(coalesce({0}, []))", "tags timings extras"),
        *each(text, "transcript"),
        "flags",
        f"{error_patterns.VERSION} AS pattern_version",
        OWN_COLUMNS,
    ]
    named = [*(_entries(session, columns, field) for field in _ENTRIES), _flags(session, columns)]
    joins = " ".join(f"LEFT JOIN {query} USING (row)" for query in named)
    patterns = _patterns(table)
    return f"SELECT {', '.join(fields)} FROM {table} {joins} LEFT JOIN {patterns} ON error = message ORDER BY row"
