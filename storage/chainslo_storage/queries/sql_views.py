"""The `runs` and `spans` that users' SQL reads. Their columns are promised; the tables' are not."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import takewhile

from chainslo._judging.spans import Flag
from chainslo_storage.clock import microseconds
from chainslo_storage.queries.runs import RUN_COLUMNS


def _hex(column: str) -> str:
    return f"if({column} = 0, NULL, leftPad(lower(hex({column})), 16, '0'))"


def _records(column: str, members: Mapping[str, str]) -> str:
    """Name a list's members one by one, so that the table may gain others."""
    values = ", ".join(f"each.{name}" for name in members)
    types = ", ".join(f"{name} {kind}" for name, kind in members.items())
    return f"CAST(arrayMap(each -> ({values}), {column}), 'Array(Tuple({types}))')"


_LISTS = {
    "steps": _records(
        "steps",
        {
            "name": "String",
            "outcome": "String",
            "executions": "UInt32",
            "failures": "UInt32",
            "retries": "UInt32",
            "seconds": "Float32",
            "cost_usd": "Float64",
        },
    ),
    "models": _records(
        "models",
        {
            "name": "String",
            "calls": "UInt32",
            "errors": "UInt32",
            "input_tokens": "UInt64",
            "output_tokens": "UInt64",
            "cost_usd": "Float64",
        },
    ),
    "tools": _records("tools", {"name": "String", "calls": "UInt32", "errors": "UInt32"}),
}
# `SELECT *` keeps its order, so what is newer than the lists comes after them.
_RUNS = (
    dict(takewhile(lambda each: each[0] != "stopped_tool", RUN_COLUMNS.items()))
    | _LISTS
    | RUN_COLUMNS
)
# ClickHouse 25.8 takes fifty times as long to index an array of LowCardinality members.
_ATTEMPTS = "CAST(attempts, 'Array(Tuple(UInt64, String, String, String, UInt16))')"
_SPANS = {
    "run_id": f"concat(lower(hex(trace_id)), ifNull(concat('-', {_hex('root_id')}), ''))",
    "span_id": _hex("span_id"),
    "parent_id": _hex("if(part = 'attempt', 0, parent_id)"),
    "kind": "toString(part)",
    "name": "toString(multiIf(part = 'attempt', attempt.2, part = 'step', path, name))",
    "step": "nullIf(toString(path), '')",
    "started_at": "toDateTime64(started_at, 6, 'UTC')",
    "duration_seconds": "duration_ns / 1e9",
    "outcome": "toString(if(attempt.1 != 0, attempt.3, outcome))",
    "error_type": "nullIf(toString(if(attempt.1 != 0, attempt.4, error_type)), '')",
    "http_status": "nullIf(if(part = 'attempt', attempt.5, http_status), 0)",
    "provider": "nullIf(toString(provider), '')",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cache_read_tokens",
    "reasoning_tokens": "reasoning_tokens",
    "cost_usd": "greatest(spent, -1 - spent) / 1e9",
    "unpriced": "toBool(spent < 0)",
    "retry": f"toBool(bitAnd(flags, {Flag.RETRY:d}))",
    "replayed": f"toBool(bitAnd(flags, {Flag.REPLAYED:d}))",
    "fingerprint": _hex("serial"),
    "attributes": "if(attributes = '', '{}', attributes)",
    "error_code": "nullIf(toString(error_code), '')",
}


def runs_view(since: datetime | None) -> str:
    return _view(_RUNS, f"current_runs WHERE {_from(since)}")


def spans_view(since: datetime | None) -> str:
    """Each span as it was sent, with what the rollup made of it.

    The hour is among the join's keys so that both sides are stored nearly in their order.
    """
    traces = "true"
    if since:
        traces = f"trace_id IN (SELECT trace_id FROM runs WHERE {_from(since)})"
    hour = since and since.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    return _view(
        _SPANS,
        f"""
        (SELECT * FROM spans FINAL WHERE {_from(since)} AND {traces}) AS sent JOIN (
            SELECT started_at AS of_hour, trace_id AS of_trace, of_span,
                root_id, part, path, serial, spent,
                {_ATTEMPTS}[indexOf(attempts.span_id, of_span)] AS attempt
            FROM span_places FINAL
            ARRAY JOIN span_ids AS of_span, root_ids AS root_id, kinds AS part, steps AS path,
                fingerprints AS serial, nanodollars AS spent
            WHERE {_from(hour)} AND {traces}
        ) AS placed
        ON toStartOfHour(started_at) = of_hour AND trace_id = of_trace AND span_id = of_span
        """,
    )


def _from(since: datetime | None) -> str:
    # A number, not a parameter: binding would also look for placeholders in the user's text.
    return f"started_at >= fromUnixTimestamp64Micro({microseconds(since):d})" if since else "true"


def _view(columns: Mapping[str, str], source: str) -> str:
    """Rename in two steps: an alias that equals a column's name would hide that column."""
    inner = ", ".join(f"{expression} AS _{name}" for name, expression in columns.items())
    outer = ", ".join(f"_{name} AS {name}" for name in columns)
    return f"SELECT {outer} FROM (SELECT {inner} FROM {source})"
