"""Finds a trace's spans by its id, without scanning history."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from chainslo._judging.spans import SpanRow
from chainslo_storage.database import Database, Parameters

TraceHour = tuple[bytes, int]
"""A trace's id, and an hour in which it has spans. Spans and runs are stored in this order."""

IN_TRACE_HOURS = """
toDate(started_at) IN {days:Array(Date)} AND (toStartOfHour(started_at), trace_id) IN (
    SELECT toDateTime(toUInt32(substring(pair, 33)), 'UTC'),
        toFixedString(unhex(left(pair, 32)), 16)
    FROM (SELECT arrayJoin(splitByChar(' ', {trace_hours:String})) AS pair)
)"""
ONE_TRACE = "trace_id = toFixedString(unhex({trace_id:String}), 16)"

# A trace that began this long before the newest of those being read is looked up apart.
_RECENT_SECONDS = 600
_SPAN_COLUMNS = ", ".join(name for name in SpanRow._fields if name != "attributes")
_ATTRIBUTES = SpanRow._fields.index("attributes")


class Trace(NamedTuple):
    """Times are seconds since the epoch."""

    id: bytes
    hours: Sequence[int]
    sealed_before: int
    """Retention drops its spans from before this, so its runs there are not made again."""
    received_from: int
    """None of its spans came earlier."""

    def live_hours(self) -> list[TraceHour]:
        return [(self.id, hour) for hour in self.hours if hour >= self.sealed_before]


def trace_hour_parameters(trace_hours: Sequence[TraceHour]) -> dict[str, Any]:
    """Return the values that `IN_TRACE_HOURS` needs. There must be at least one."""
    hours = {hour for _, hour in trace_hours}
    return {
        "days": sorted({datetime.fromtimestamp(hour, UTC).date() for hour in hours}),
        "trace_hours": " ".join([f"{trace_id.hex()}{hour}" for trace_id, hour in trace_hours]),
    }


def find_traces(database: Database, where: str, parameters: Parameters) -> list[Trace]:
    sql = (
        "SELECT trace_id, groupUniqArray(hour), max(sealed_before), min(received_from) "
        f"FROM trace_hours WHERE {where} GROUP BY trace_id"
    )
    return [Trace(*row) for row in database.plain_rows(sql, parameters)]


def read_traces(database: Database, traces: Iterable[Trace]) -> Iterator[list[SpanRow]]:
    """Yield each trace's unsealed spans, without their attributes and perhaps with repeats.

    Trace ids are random, so a few thousand touch nearly every granule of their hour. What spares
    the reading is to leave out the parts that were stored before these traces began.
    """
    traces = [trace for trace in traces if trace.live_hours()]
    recent_from = max((trace.received_from for trace in traces), default=0) - _RECENT_SECONDS
    for recent in (True, False):
        if group := [trace for trace in traces if (trace.received_from >= recent_from) == recent]:
            for _, rows in groupby(_spans(database, group), itemgetter(0)):
                yield list(rows)


def _spans(database: Database, traces: Sequence[Trace]) -> Iterator[SpanRow]:
    sql = (
        f"SELECT {_SPAN_COLUMNS} FROM spans WHERE {IN_TRACE_HOURS} "
        "AND received_at >= toDateTime({received_from:UInt32}, 'UTC') ORDER BY trace_id"
    )
    parameters = trace_hour_parameters([each for trace in traces for each in trace.live_hours()])
    parameters["received_from"] = min(trace.received_from for trace in traces)
    for block in database.column_blocks(sql, parameters):
        columns = (*block[:_ATTRIBUTES], repeat(""), *block[_ATTRIBUTES:])
        # Twice as fast as calling `SpanRow`.
        yield from map(tuple.__new__, repeat(SpanRow), zip(*columns, strict=False))
