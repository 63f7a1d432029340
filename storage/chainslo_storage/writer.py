"""Writes spans, and queues their traces for the rollup."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from itertools import repeat
from operator import floordiv, iadd
from typing import Any, NamedTuple
from uuid import uuid4

from chainslo._judging.spans import SpanRow
from chainslo_storage.clock import microseconds
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP, block, encode_column

_NS_PER_HOUR = 3600 * 10**9
_FEW = 50
_STARTED_AT = SpanRow._fields.index("started_at")

# Text goes as plain strings: ClickHouse builds its dictionaries faster than Python would.
_SPAN_TYPES = {
    **{
        name: "String" if kind is str else "UInt32"
        for name, kind in SpanRow.__annotations__.items()
        if name not in ("received_at", "team")
    },
    "trace_id": "FixedString(16)",
    "span_id": "UInt64",
    "parent_id": "UInt64",
    "started_at": "DateTime64(9, 'UTC')",
    "duration_ns": "Int64",
    "http_status": "UInt16",
    "flags": "UInt8",
    "fingerprint": "UInt64",
    "effect_key": "UInt64",
}
_STAMPED_TYPES = {**_SPAN_TYPES, "team": "String"}

BATCH_TYPES = {
    "id": "UUID",
    "received_at": STAMP,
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
    "drop_cause": "String",
    "team": "String",
    "received_at": STAMP,
}


class HealthReport(NamedTuple):
    span_id: int
    service: str
    environment: str
    host: str
    dropped_spans: int
    broken_hook: str
    drop_cause: str
    team: str = ""


@dataclass(frozen=True)
class EncodedSpans:
    """Rows that are ready to write, in a fraction of their memory."""

    count: int
    columns: list[bytes]
    trace_hours: set[tuple[bytes, int]]
    """Hours are counted from the epoch."""

    few: Sequence[Sequence[Any]] = ()
    """In place of `columns`, rows that are too few to be worth encoding by themselves."""

    def started_before(self, moment: datetime) -> bool:
        """To the hour."""
        return any(hour < moment.timestamp() // 3600 for _, hour in self.trace_hours)


def encode_spans(rows: Sequence[Sequence[Any]], team: str = "") -> EncodedSpans:
    """Encode rows laid out as `SpanRow`, without its last two fields."""
    if len(rows) < _FEW:
        hours = {(row[0], row[_STARTED_AT] // _NS_PER_HOUR) for row in rows}
        return EncodedSpans(len(rows), [], hours, [(*row, team) for row in rows])
    columns = _by_column(rows, list(_SPAN_TYPES))
    hours = set(
        zip(
            columns["trace_id"],
            map(floordiv, columns["started_at"], repeat(_NS_PER_HOUR)),
            strict=True,
        )
    )
    return EncodedSpans(len(rows), _encoded(columns | {"team": [team] * len(rows)}), hours)


def _by_column(rows: Sequence[Sequence[Any]], names: list[str]) -> dict[str, list[Any]]:
    # Slices of one long list, which is three times as fast as `zip(*rows)`.
    cells: list[Any] = reduce(iadd, rows, [])
    return {name: cells[at :: len(names)] for at, name in enumerate(names)}


def _encoded(columns: dict[str, list[Any]]) -> list[bytes]:
    return [encode_column(_STAMPED_TYPES[name], values) for name, values in columns.items()]


def write_spans(database: Database, groups: Sequence[EncodedSpans], received_at: datetime) -> None:
    """Store the groups in one insert. They are on disk when this returns."""
    count = sum(group.count for group in groups)
    if not count:
        return
    stamp = microseconds(received_at)
    pieces = [group.columns for group in groups if group.columns]
    if few := [row for group in groups for row in group.few]:
        pieces.append(_encoded(_by_column(few, list(_STAMPED_TYPES))))
    columns = zip(*pieces, strict=True)
    stamps = [encode_column(STAMP, [stamp]) * count]
    types = {**_STAMPED_TYPES, "received_at": STAMP}
    database.insert_native("spans", list(types), block(types, count, [*columns, stamps]))

    # A crash here leaves spans that no batch names; the rollup's sweep finds those.
    touched = {each for group in groups for each in group.trace_hours}
    trace_ids, hours = [each[0] for each in touched], [each[1] * 3600 for each in touched]
    database.insert("batches", BATCH_TYPES, [(uuid4(), stamp, count, trace_ids, hours)])


def write_health(
    database: Database, reports: Sequence[HealthReport], received_at: datetime
) -> None:
    database.insert("health_reports", _HEALTH_TYPES, [(*row, received_at) for row in reports])
