"""What retention is about to delete, and what the processes tell each other of it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from chainslo._judging.vocabulary import OPEN_OUTCOMES, Outcome
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.state import read_own_state, read_state, write_own_state

_HELD, _RESTORE = "retention.held", "retention.restore"
_UNDER_WAY = "under way"


class Expired(NamedTuple):
    days: int
    spans: int
    runs: int


class HeldDeletion(NamedTuple):
    days: int
    spans: int
    runs: int
    spans_kept_days: float
    runs_kept_days: float
    seconds_left: float


def count_expired(database: Database, now: datetime, spans: timedelta, runs: timedelta) -> Expired:
    """Count what lies on days that are past retention. Open runs among it will stay."""
    [row] = database.rows(
        """
        SELECT uniqExact(day) AS days, sum(s) AS spans, sum(r) AS runs FROM (
            SELECT toDate(started_at) AS day, count() AS s, toUInt64(0) AS r FROM spans
            WHERE day < {spans:Date} GROUP BY day
            UNION ALL
            SELECT toDate(started_at) AS day, toUInt64(0) AS s, count() AS r FROM current_runs
            WHERE day < {runs:Date} GROUP BY day
        )
        """,
        {
            "spans": max(now - spans, EPOCH).astimezone(UTC).date(),
            "runs": max(now - runs, EPOCH).astimezone(UTC).date(),
        },
    )
    return Expired(**row)


def last_span_start(database: Database) -> datetime | None:
    """By the agents' clocks."""
    moment: datetime | None = database.value("SELECT maxOrNull(started_at) FROM spans")
    return moment


def last_span_receipt(database: Database) -> datetime | None:
    moment: datetime | None = database.value("SELECT maxOrNull(received_at) FROM spans")
    return moment


def outlived(database: Database, spans: timedelta, runs: timedelta) -> bool:
    """Whether there is data that this retention would have deleted while the server last ran."""
    if not (swept_at := read_state(database, "rollup.swept_at")):
        return False
    # A backfill stays for a pass or two, days are dropped whole, and open runs are kept.
    settled = datetime.fromisoformat(swept_at) - timedelta(minutes=20)
    old_traces = """
        SELECT trace_id FROM current_runs
        WHERE trace_id IN (SELECT trace_id FROM runs WHERE started_at < {end:DateTime64(6, 'UTC')})
        GROUP BY trace_id
        HAVING max(ended_at) < {end:DateTime64(6, 'UTC')}
            AND max(received_at) < {settled:DateTime64(6, 'UTC')}
            AND NOT max(has({kept:Array(String)}, outcome))
    """
    old_spans = f"""
        SELECT 1 FROM spans
        WHERE started_at < {{end:DateTime64(6, 'UTC')}}
            AND received_at < {{settled:DateTime64(6, 'UTC')}} AND trace_id IN ({old_traces})
    """
    values = {"settled": settled, "kept": [*map(str, OPEN_OUTCOMES), str(Outcome.ABANDONED)]}
    return any(
        database.value(f"{query} LIMIT 1", {**values, "end": settled - kept - timedelta(days=1)})
        for query, kept in ((old_spans, spans), (old_traces, runs))
    )


def announce(database: Database, held: HeldDeletion | None) -> None:
    write_own_state(database, _HELD, json.dumps(held))


def held_deletion(database: Database) -> HeldDeletion | None:
    fields = json.loads(read_own_state(database, _HELD) or "null")
    return HeldDeletion(*fields) if fields else None


@contextmanager
def restoring(database: Database) -> Iterator[None]:
    """Tell the process that runs retention to hold off."""
    write_own_state(database, _RESTORE, f"{uuid4()} {_UNDER_WAY}")
    try:
        yield
    finally:
        write_own_state(database, _RESTORE, str(uuid4()))


def last_restore(database: Database) -> tuple[str | None, bool]:
    """Return a mark that changes as a restore begins and ends, and whether one is under way."""
    mark = read_own_state(database, _RESTORE)
    return mark, bool(mark and mark.endswith(_UNDER_WAY))
