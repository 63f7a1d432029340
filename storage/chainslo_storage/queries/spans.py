"""The spans of one run."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_storage.database import Database
from chainslo_storage.queries.runs import Run
from chainslo_storage.rollup import placed_spans_sql, trace_filter
from chainslo_storage.spans import OWN_SOURCE, Flag

# Captured content can be large. Each span of an answer gets an equal share of this.
_ATTRIBUTE_BYTES = 32_000_000


def hex_id(column: str) -> str:
    return f"if({column} = 0, NULL, leftPad(lower(hex({column})), 16, '0'))"


SPAN_COLUMNS = {
    "span_id": hex_id("span_id"),
    "parent_id": hex_id("parent_id"),
    "kind": "toString(kind)",
    "name": "toString(name)",
    "step": "nullIf(toString(step), '')",
    "started_at": "toDateTime64(started_at, 6, 'UTC')",
    "duration_seconds": "duration_ns / 1e9",
    "outcome": "toString(outcome)",
    "error_type": "nullIf(toString(error_type), '')",
    "http_status": "nullIf(http_status, 0)",
    "provider": "nullIf(toString(provider), '')",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cache_read_tokens",
    "reasoning_tokens": "reasoning_tokens",
    "cost_usd": "round(cost_usd, 9)",
    "unpriced": "toBool(toUInt8(unpriced))",
    "retry": f"toBool(bitAnd(flags, {Flag.RETRY:d}))",
    "replayed": f"toBool(bitAnd(flags, {Flag.REPLAYED:d}))",
    "fingerprint": hex_id("fingerprint"),
}
"""Expressions over `placed_spans_sql`."""


@dataclass(frozen=True)
class StoredSpan:
    span_id: str
    parent_id: str | None
    kind: str
    name: str
    step: str | None
    started_at: datetime
    duration_seconds: float
    outcome: str
    error_type: str | None
    http_status: int | None
    provider: str | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost_usd: float
    unpriced: bool
    retry: bool
    replayed: bool
    fingerprint: str | None
    attributes: dict[str, Any] | None
    """None if they were too large to send with the whole run."""


def run_spans(
    database: Database, run: Run, most: int, span_id: str | None = None
) -> list[StoredSpan]:
    """Return the first spans by start, with only the last of each attempt's heartbeats."""
    trace_id, _, root = run.run_id.partition("-")
    columns = ", ".join(f"{expression} AS _{name}" for name, expression in SPAN_COLUMNS.items())
    days = (
        "day IN (SELECT toDate(hour) FROM trace_hours "
        "WHERE trace_id = toFixedString(unhex({trace_id:String}), 16))"
    )
    # Placing other producers' spans takes long to plan, so it is left out where it can be.
    own = run.source == OWN_SOURCE
    placed = placed_spans_sql(trace_filter(), own=own, foreign=not own, rate_days=days)
    only = f"{hex_id('span_id')} = {{span_id:String}}" if span_id else "true"
    # A user's run id that is used again after its spans expired makes a second run in the trace.
    only += " AND started_at >= {first:DateTime64(6, 'UTC')}"
    parameters = {
        "trace_id": trace_id,
        "root": int(root or "0", 16),
        "span_id": span_id or "",
        "first": run.started_at,
    }
    rows = database.rows(
        f"""
        SELECT {columns} FROM ({placed})
        WHERE root_id = {{root:UInt64}} AND {only}
        ORDER BY started_at, duration_ns DESC, span_id
        LIMIT 1 BY kind, if(kind = 'heartbeat', parent_id, span_id)
        LIMIT {most:d}
        """,
        parameters,
    )
    if not rows:
        return []
    stored = database.rows(
        f"""
        SELECT {hex_id("span_id")} AS id,
            if(length(attributes) <= {{share:UInt64}}, attributes, NULL) AS text
        FROM spans FINAL
        WHERE {trace_filter()} AND attributes != '' AND {only}
            AND started_at < {{last:DateTime64(6, 'UTC')}} + toIntervalMicrosecond(1)
        """,
        {**parameters, "share": _ATTRIBUTE_BYTES // len(rows), "last": rows[-1]["_started_at"]},
    )
    attributes = {row["id"]: row["text"] and json.loads(row["text"]) for row in stored}
    return [
        StoredSpan(
            **{name[1:]: value for name, value in row.items()},
            attributes=attributes.get(row["_span_id"], {}),
        )
        for row in rows
    ]
