"""Writes spans, and queues their traces for the rollup."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import uuid4

from chainslo_storage.clock import microseconds
from chainslo_storage.database import Database
from chainslo_storage.spans import HealthReport, SpanRow

_STAMP = "DateTime64(6, 'UTC')"
_NS_PER_HOUR = 3600 * 10**9

# Text and ids go as plain strings: ClickHouse converts them faster than the driver would.
_SPAN_TYPES = {
    **{
        name: "String" if kind is str else "UInt32"
        for name, kind in SpanRow.__annotations__.items()
    },
    "trace_id": "String",
    "span_id": "UInt64",
    "parent_id": "UInt64",
    "started_at": "DateTime64(9, 'UTC')",
    "duration_ns": "Int64",
    "http_status": "UInt16",
    "flags": "UInt8",
    "fingerprint": "UInt64",
    "effect_key": "UInt64",
    "received_at": _STAMP,
}

_BATCH_TYPES = {
    "id": "UUID",
    "received_at": _STAMP,
    "spans": "UInt32",
    "trace_ids": "Array(String)",
    "hours": "Array(DateTime('UTC'))",
}

_HEALTH_TYPES = {
    "span_id": "UInt64",
    "service": "String",
    "environment": "String",
    "host": "String",
    "dropped_spans": "UInt64",
    "broken_hook": "String",
    "received_at": _STAMP,
}


def write_spans(database: Database, rows: Sequence[Sequence[Any]], received_at: datetime) -> None:
    """Store rows laid out as `SpanRow`. They are on disk when this returns."""
    if not rows:
        return
    stamp = microseconds(received_at)
    columns = dict(zip(SpanRow._fields, zip(*rows, strict=True), strict=True))
    database.insert_columns("spans", _SPAN_TYPES, [*columns.values(), (stamp,) * len(rows)])

    # A crash here leaves spans that no batch names; the rollup's sweep finds those.
    hours = [start // _NS_PER_HOUR * 3600 for start in columns["started_at"]]
    trace_ids, trace_hours = zip(*set(zip(columns["trace_id"], hours, strict=True)), strict=True)
    database.insert("batches", _BATCH_TYPES, [(uuid4(), stamp, len(rows), trace_ids, trace_hours)])


def write_health(
    database: Database, reports: Sequence[HealthReport], received_at: datetime
) -> None:
    database.insert("health_reports", _HEALTH_TYPES, [(*row, received_at) for row in reports])
