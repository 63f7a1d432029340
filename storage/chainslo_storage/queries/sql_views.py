"""The `runs` and `spans` that users' SQL reads. Their columns are promised; the tables' are not."""

from collections.abc import Mapping
from datetime import datetime

from chainslo_storage.clock import microseconds
from chainslo_storage.queries.runs import RUN_COLUMNS
from chainslo_storage.queries.spans import SPAN_COLUMNS, hex_id
from chainslo_storage.rollup import placed_spans_sql


def _records(column: str, members: Mapping[str, str]) -> str:
    """Name a list's members one by one, so that the table may gain others."""
    values = ", ".join(f"each.{name}" for name in members)
    types = ", ".join(f"{name} {kind}" for name, kind in members.items())
    return f"CAST(arrayMap(each -> ({values}), {column}), 'Array(Tuple({types}))')"


_RUNS = RUN_COLUMNS | {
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
_RUN_ID = f"concat(lower(hex(trace_id)), ifNull(concat('-', {hex_id('root_id')}), ''))"


def runs_view(since: datetime | None) -> str:
    return _view(_RUNS, f"current_runs WHERE {_from(since)}")


def spans_view(since: datetime | None, *, attributes: bool) -> str:
    """Joining the attributes holds them all in memory, so it is done only when they are read."""
    where = "true"
    if since:
        where = f"{_from(since)} AND trace_id IN (SELECT trace_id FROM runs WHERE {_from(since)})"
    columns = {"run_id": _RUN_ID, **SPAN_COLUMNS}
    source = f"({placed_spans_sql(where)}) AS priced"
    if attributes:
        columns["attributes"] = "if(stored_text = '', '{}', stored_text)"
        source += f"""
            LEFT ANY JOIN (
                SELECT trace_id AS stored_trace, span_id AS stored_span, attributes AS stored_text
                FROM spans WHERE {where} AND attributes != ''
            ) AS stored ON trace_id = stored_trace AND span_id = stored_span
        """
    return _view(columns, f"{source} WHERE kind IN ('attempt', 'step', 'model', 'tool')")


def _from(since: datetime | None) -> str:
    # A number, not a parameter: binding would also look for placeholders in the user's text.
    return f"started_at >= fromUnixTimestamp64Micro({microseconds(since):d})" if since else "true"


def _view(columns: Mapping[str, str], source: str) -> str:
    """Rename in two steps: an alias that equals a column's name would hide that column."""
    inner = ", ".join(f"{expression} AS _{name}" for name, expression in columns.items())
    outer = ", ".join(f"_{name} AS {name}" for name in columns)
    return f"SELECT {outer} FROM (SELECT {inner} FROM {source})"
