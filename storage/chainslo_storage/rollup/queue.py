"""The traces that wait for the rollup.

Rows are stamped before they commit, so no watermark can say what has been done. A batch is pending
until `rolled_batches` lists it for every share.
"""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database, Parameters
from chainslo_storage.rollup.shares import ALL_SHARES, IN_SHARES
from chainslo_storage.traces import (
    Trace,
    TraceHour,
    find_traces,
)
from chainslo_storage.writer import BATCH_TYPES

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
_USUAL_SPANS = 50


def _pending(shares: int) -> str:
    return f"""
    FROM batches
    WHERE received_at >= {{since:DateTime64(6, 'UTC')}} AND id NOT IN (
        SELECT id FROM rolled_batches WHERE received_at >= {{since:DateTime64(6, 'UTC')}}
        GROUP BY id HAVING bitAnd(groupBitOr(shares), {shares:d}) = {shares:d}
    )
    """


PENDING = _pending(ALL_SHARES)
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


def next_batches(
    database: Database, since: datetime, most_spans: int, shares: int, but: Collection[QueuedBatch]
) -> Pending:
    """Return one pass's worth of batches, fresh spans before requeued history."""
    rows = database.rows(
        f"SELECT id, received_at, spans, requeued {_pending(shares)} "
        "AND id NOT IN {but:Array(UUID)} "
        "ORDER BY requeued, received_at LIMIT {most:UInt32} SETTINGS max_threads = 1",
        {"since": since, "most": _BATCHES_PER_PASS + 1, "but": [str(each.id) for each in but]},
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


def index_traces(
    database: Database, batches: Sequence[QueuedBatch], shares: int = ALL_SHARES
) -> None:
    """Note the hours in which the batches' traces have spans."""
    # The time is rounded, so that a trace gets few rows. A requeued batch says nothing of it.
    database.execute(
        "INSERT INTO trace_hours (trace_id, hour, received_from) SELECT trace_id, hour, "
        "min(if(requeued, 0, intDiv(toUnixTimestamp(received_at), 10) * 10)) "
        f"FROM batches ARRAY JOIN trace_ids AS trace_id, hours AS hour WHERE {_CHOSEN} "
        f"AND {IN_SHARES} GROUP BY trace_id, hour SETTINGS max_threads = 1",
        _chosen(batches, shares),
    )


def contents(
    database: Database, batches: Sequence[QueuedBatch], shares: int
) -> dict[QueuedBatch, list[TraceHour]]:
    rows = database.plain_rows(
        f"SELECT id, arrayFilter((_, trace_id) -> {IN_SHARES}, arrayZip(trace_ids, hours), "
        f"trace_ids) FROM batches WHERE {_CHOSEN}",
        _chosen(batches, shares),
    )
    by_id = {batch.id: batch for batch in batches}
    return {by_id[its_id]: trace_hours for its_id, trace_hours in rows}


def traces_of(
    database: Database, batches: Sequence[QueuedBatch], shares: int = ALL_SHARES
) -> list[Trace]:
    """The batches must have been indexed."""
    return find_traces(database, *named_traces(batches, shares))


def named_traces(
    batches: Sequence[QueuedBatch], shares: int = ALL_SHARES
) -> tuple[str, Parameters]:
    """Return a condition on `trace_id`, and its parameters."""
    where = (
        "trace_id IN (SELECT trace_id FROM batches ARRAY JOIN trace_ids AS trace_id "
        f"WHERE {_CHOSEN} AND {IN_SHARES})"
    )
    return where, _chosen(batches, shares)


def _chosen(batches: Sequence[QueuedBatch], shares: int) -> dict[str, Any]:
    oldest = min(batch.received_at for batch in batches)
    return {"batches": [str(batch.id) for batch in batches], "oldest": oldest, "shares": shares}


def mark_rolled(database: Database, batches: list[QueuedBatch], shares: int) -> None:
    database.insert(
        "rolled_batches",
        {"id": "UUID", "received_at": "DateTime64(6, 'UTC')", "shares": "UInt32"},
        [(batch.id, batch.received_at, shares) for batch in batches],
    )


def awaits_others(database: Database, batch_id: UUID, shares: int) -> bool:
    sql = f"SELECT count() {_pending(ALL_SHARES & ~shares)} AND id = {{id:UUID}}"
    return shares != ALL_SHARES and bool(database.value(sql, {"since": EPOCH, "id": batch_id}))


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
    listed, size = list(traces), _REQUEUED_SPANS_PER_BATCH // _USUAL_SPANS
    groups = (listed[at : at + size] for at in range(0, len(listed), size))
    rows = [
        (uuid4(), now, _USUAL_SPANS * len(each), *map(list, zip(*each, strict=True)), True)
        for each in groups
    ]
    database.insert("batches", {**BATCH_TYPES, "requeued": "Bool"}, rows)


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
        f"""
        SELECT toString(toDate(received_at)) AS day FROM batches
        WHERE toDate(received_at) < toDate({{before:DateTime64(6, 'UTC')}})
        GROUP BY day HAVING countIf(id IN (SELECT id {PENDING})) = 0
        """,
        {"before": before, "since": EPOCH},
    )
    for row in days:
        for table in ("batches", "rolled_batches"):
            database.execute(f"ALTER TABLE {table} DROP PARTITION {{day:String}}", row)
