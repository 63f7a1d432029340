"""Drops old spans and old runs, by whole UTC days.

A run is recomputed from its spans, so a trace loses them all at once or not at all, and is sealed
first: a span that comes later still cannot replace the run with a fragment.
"""

from datetime import UTC, date, datetime, time, timedelta

from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.rollup.job import OPEN_RUNS
from chainslo_storage.rollup.queue import PENDING

# A backfill may send one old trace in several requests.
_QUIET = timedelta(minutes=5)

_ON_DAY = "toDate(started_at) = {day:Date}"
_SEALED = f"""
{_ON_DAY} AND (trace_id, toStartOfHour(started_at)) IN (
    SELECT trace_id, hour FROM trace_hours
    WHERE toDate(hour) = {{day:Date}} AND hour < sealed_before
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
        database.delete("span_places", _SEALED, row)
        database.delete("spans", _SEALED, row)

    # What still has spans is still open, or was resumed lately.
    old = (
        "toDate({time}) < {{day:Date}} "
        "AND trace_id NOT IN (SELECT trace_id FROM spans WHERE toDate(started_at) < {{day:Date}})"
    )
    last_day = {"day": (now - min(runs, now - EPOCH)).astimezone(UTC).date()}
    database.delete("runs", old.format(time="started_at"), last_day)
    database.delete("run_feedback", old.format(time="started_at"), last_day)
    database.delete("trace_hours", old.format(time="hour"), last_day)
    database.delete("sent_feedback", "toDate(received_at) < {day:Date}", {"day": horizon.date()})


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
