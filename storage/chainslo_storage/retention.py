"""Drops old spans and old runs, by whole UTC days.

A run is recomputed from its spans, so a trace loses them all at once or not at all, and is sealed
first: a span that comes later still cannot replace the run with a fragment.
"""

from datetime import UTC, date, datetime, time, timedelta
from itertools import product

from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.mutations import delete, delete_traces
from chainslo_storage.rollup.job import OPEN_RUNS
from chainslo_storage.rollup.queue import ONE_WRITER, PENDING

# A backfill may send one old trace in several requests.
_QUIET = timedelta(minutes=5)

_ON_DAY = "toDate(started_at) = {day:Date}"
_SEALED = """
(trace_id, toStartOfHour(started_at)) IN (
    SELECT trace_id, hour FROM trace_hours
    WHERE toDate(hour) = {day:Date} AND hour < sealed_before
)
"""


def apply_retention(database: Database, now: datetime, spans: timedelta, runs: timedelta) -> None:
    horizon = _day_start(now - min(spans, runs, now - EPOCH))
    expired = database.rows(
        "SELECT DISTINCT toDate(started_at) AS day FROM spans "
        "WHERE toDate(started_at) < {horizon:Date} ORDER BY day",
        {"horizon": horizon.date()},
    )
    for row in expired:
        _seal(database, row["day"], horizon, now)
        # Spans go last, since they are what brings the next round back to this day.
        delete_traces(database, "span_places", _ON_DAY, _SEALED, row)
        settled = f"{_ON_DAY} AND received_at <= {{now:DateTime64(6, 'UTC')}}"
        delete_traces(database, "spans", settled, _SEALED, {**row, "now": now})

    # What still has spans is still open, or was resumed lately.
    spanless = "trace_id NOT IN (SELECT trace_id FROM spans WHERE toDate(started_at) < {day:Date})"
    last_day = {"day": (now - min(runs, now - EPOCH)).astimezone(UTC).date()}
    for table, column in {
        "runs": "started_at",
        "run_feedback": "started_at",
        "trace_hours": "hour",
    }.items():
        delete_traces(database, table, f"toDate({column}) < {{day:Date}}", spanless, last_day)
    delete(database, "sent_feedback", "toDate(received_at) < {day:Date}", {"day": horizon.date()})


def drop_spans(database: Database, before: date, *, dry_run: bool) -> int:
    """Drop whole days of spans at once, which needs hardly any room. Return how many they held."""
    days = database.rows(
        "SELECT toString(toDate(started_at)) AS day, count() AS spans FROM spans "
        "WHERE toDate(started_at) < {before:Date} GROUP BY day",
        {"before": before},
    )
    if days and not dry_run:
        with ONE_WRITER:
            for row, table in product(days, ("spans", "span_places")):
                database.execute(f"ALTER TABLE {table} DROP PARTITION {{day:String}}", row)
            # Only now is there room to write that these runs are final.
            database.execute(
                "INSERT INTO trace_hours (trace_id, hour, sealed_before) "
                "SELECT trace_id, hour, toDateTime({before:Date}, 'UTC') FROM trace_hours "
                "WHERE toString(toDate(hour)) IN {days:Array(String)}",
                {"before": before, "days": [row["day"] for row in days]},
            )
    return sum(row["spans"] for row in days)


def _seal(database: Database, day: date, horizon: datetime, now: datetime) -> None:
    """Seal the day's traces that are finished, rolled up, and lie wholly before `horizon`."""
    database.execute(
        f"""
        INSERT INTO trace_hours (trace_id, hour, sealed_before)
        SELECT trace_id, arrayJoin(groupUniqArray(hour)), {{horizon:DateTime64(6, 'UTC')}}
        FROM trace_hours
        WHERE trace_id IN (SELECT trace_id FROM spans WHERE {_ON_DAY})
            AND trace_id NOT IN (SELECT arrayJoin(trace_ids) {PENDING})
            AND trace_id NOT IN (
                SELECT arrayJoin(trace_ids) FROM batches
                WHERE received_at > {{quiet:DateTime64(6, 'UTC')}}
            )
            AND trace_id NOT IN (SELECT trace_id {OPEN_RUNS})
        GROUP BY trace_id
        HAVING max(hour) < {{horizon:DateTime64(6, 'UTC')}}
            AND max(received_from) <= {{quiet:DateTime64(6, 'UTC')}}
        """,
        {"day": day, "horizon": horizon, "since": EPOCH, "quiet": now - _QUIET},
    )


def _day_start(moment: datetime) -> datetime:
    return datetime.combine(moment.astimezone(UTC), time(), UTC)
