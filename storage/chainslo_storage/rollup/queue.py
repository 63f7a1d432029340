"""The traces that wait for the rollup.

Rows are stamped before they commit, so no watermark can say what has been done. A batch is pending
until `rolled_batches` lists it.
"""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database, Parameters
from chainslo_storage.traces import (
    IN_TRACE_HOURS,
    Trace,
    TraceHour,
    find_traces,
    trace_hour_parameters,
)

ONE_WRITER = threading.Lock()
"""Held by a pass and by a deletion, lest the pass write back a run that was just deleted."""

BEHIND = timedelta(seconds=30)
"""A longer backlog means that the rollup is behind.

It is longer than the rollup rests between passes, and shorter than a run takes to be abandoned.
"""

# One pass holds its runs in memory, so it takes about this many spans at most.
SPANS_PER_PASS = 250_000
_BATCHES_PER_PASS = 500
_REQUEUED_SPANS_PER_BATCH = 50_000

PENDING = """
FROM batches
WHERE received_at >= {since:DateTime64(6, 'UTC')} AND id NOT IN (
    SELECT id FROM rolled_batches WHERE received_at >= {since:DateTime64(6, 'UTC')}
)
"""
_CHOSEN = "received_at >= {oldest:DateTime64(6, 'UTC')} AND id IN {batches:Array(UUID)}"


@dataclass(frozen=True)
class QueuedBatch:
    id: UUID
    received_at: datetime
    spans: int
    requeued: bool

    @property
    def is_feedback(self) -> bool:
        return not (self.spans or self.requeued)


@dataclass(frozen=True)
class Pending:
    batches: list[QueuedBatch]
    more: bool


def next_batches(database: Database, since: datetime, most_spans: int) -> Pending:
    """Return one pass's worth of batches, fresh spans before requeued history."""
    rows = database.rows(
        f"SELECT id, received_at, spans, requeued {PENDING} "
        "ORDER BY requeued, received_at LIMIT {most:UInt32} SETTINGS max_threads = 1",
        {"since": since, "most": _BATCHES_PER_PASS + 1},
    )
    taken: list[QueuedBatch] = []
    spans = 0
    for row in rows[:_BATCHES_PER_PASS]:
        if taken and spans + row["spans"] > most_spans:
            break
        taken.append(QueuedBatch(**row))
        spans += row["spans"]
    return Pending(taken, more=len(taken) < len(rows))


def pending_batches(database: Database) -> list[QueuedBatch]:
    """Return all that bring new spans."""
    sql = f"SELECT id, received_at, spans, requeued {PENDING} AND NOT requeued"
    return [QueuedBatch(**row) for row in database.rows(sql, {"since": EPOCH})]


def index_traces(database: Database, batches: Sequence[QueuedBatch]) -> None:
    """Note the hours in which the batches' traces have spans."""
    # The time is rounded, so that a trace gets few rows. A requeued batch says nothing of it.
    database.execute(
        "INSERT INTO trace_hours (trace_id, hour, received_from) SELECT trace_id, hour, "
        "min(if(requeued, 0, intDiv(toUnixTimestamp(received_at), 10) * 10)) "
        f"FROM batches ARRAY JOIN trace_ids AS trace_id, hours AS hour WHERE {_CHOSEN} "
        "GROUP BY trace_id, hour SETTINGS max_threads = 1",
        _chosen(batches),
    )


def traces_of(database: Database, batches: Sequence[QueuedBatch]) -> list[Trace]:
    """The batches must have been indexed."""
    return find_traces(database, *named_traces(batches))


def named_traces(batches: Sequence[QueuedBatch]) -> tuple[str, Parameters]:
    """Return a condition on `trace_id`, and its parameters."""
    where = f"trace_id IN (SELECT arrayJoin(trace_ids) FROM batches WHERE {_CHOSEN})"
    return where, _chosen(batches)


def _chosen(batches: Sequence[QueuedBatch]) -> dict[str, Any]:
    oldest = min(batch.received_at for batch in batches)
    return {"batches": [str(batch.id) for batch in batches], "oldest": oldest}


def mark_rolled(database: Database, batches: list[QueuedBatch]) -> None:
    database.insert(
        "rolled_batches",
        {"id": "UUID", "received_at": "DateTime64(6, 'UTC')"},
        [(batch.id, batch.received_at) for batch in batches],
    )


def backlog(database: Database, now: datetime) -> timedelta:
    """Return how long the oldest spans that are not yet in a run have waited."""
    oldest: datetime | None = database.value(
        f"SELECT minOrNull(received_at) {PENDING} AND NOT requeued", {"since": EPOCH}
    )
    return max(now - oldest, timedelta()) if oldest else timedelta()


def requeue(database: Database, pieces: str, parameters: Parameters, now: datetime) -> None:
    """Queue the traces that `pieces` selects as `trace_id`, `hour` and `spans`."""
    database.execute(
        f"""
        INSERT INTO batches (id, received_at, requeued, spans, trace_ids, hours)
        SELECT generateUUIDv4(), {{queued_at:DateTime64(6, 'UTC')}}, true,
            sum(spans), groupArray(trace_id), groupArray(hour)
        FROM (
            SELECT *, sum(spans) OVER (ORDER BY hour, trace_id ROWS UNBOUNDED PRECEDING) AS reached
            FROM ({pieces})
        )
        GROUP BY intDiv(reached, {_REQUEUED_SPANS_PER_BATCH})
        """,
        {**parameters, "queued_at": now},
    )


def requeue_traces(database: Database, traces: Collection[TraceHour], now: datetime) -> None:
    pieces = (
        "SELECT trace_id, toStartOfHour(started_at) AS hour, spans "
        f"FROM current_runs WHERE {IN_TRACE_HOURS}"
    )
    if traces:
        requeue(database, pieces, trace_hour_parameters(list(traces)), now)


def requeue_spans(database: Database, where: str, parameters: Parameters, now: datetime) -> None:
    pieces = (
        "SELECT trace_id, toStartOfHour(started_at) AS hour, count() AS spans "
        f"FROM spans WHERE {where} GROUP BY hour, trace_id"
    )
    requeue(database, pieces, parameters, now)


def requeue_unlisted(database: Database, since: datetime, now: datetime) -> None:
    """Queue spans whose writer died between storing them and storing their batch."""
    requeue_spans(
        database,
        "received_at >= {since:DateTime64(6, 'UTC')} AND received_at NOT IN ("
        "SELECT received_at FROM batches WHERE received_at >= {since:DateTime64(6, 'UTC')})",
        {"since": since},
        now,
    )


def forget_rolled(database: Database, before: datetime) -> None:
    """Drop the days of the queue that ended before `before` and hold nothing pending."""
    days = database.rows(
        """
        SELECT toString(toDate(received_at)) AS day FROM batches
        WHERE toDate(received_at) < toDate({before:DateTime64(6, 'UTC')})
        GROUP BY day HAVING countIf(id NOT IN (SELECT id FROM rolled_batches)) = 0
        """,
        {"before": before},
    )
    for row in days:
        for table in ("batches", "rolled_batches"):
            database.execute(f"ALTER TABLE {table} DROP PARTITION {{day:String}}", row)
