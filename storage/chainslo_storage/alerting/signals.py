"""What the alerts that need no objective look at."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from chainslo._judging.spans import OWN_SOURCE
from chainslo_storage.alerting.judged_runs import PLACED, Series
from chainslo_storage.clock import microseconds
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

# A run that ended this long before it reached the server is history being loaded, not news.
_BACKFILL = timedelta(hours=1)
_ENDED = "addSeconds(ended_at, clock_offset)"


@dataclass(frozen=True)
class FlaggedRun:
    chain: str
    environment: str
    run_id: str
    flagged_at: datetime
    heard_at: datetime
    running: bool
    reason: str
    severity: str
    """The most that it deserves."""
    block: list[str]
    repeats: int
    calls: int
    cost_usd: float
    step: str


@dataclass(frozen=True)
class Bypass:
    chain: str
    environment: str
    run_id: str
    tools: list[str]
    received_at: datetime


@dataclass(frozen=True)
class OutcomeCount:
    chain: str
    environment: str
    outcome: str
    hour: int
    day: int


def change_marker(database: Database) -> tuple[int, ...]:
    """Return something that changes whenever a run or a health report is written.

    Bare counts come from metadata. Merges shrink `runs`, but each pass adds to `rolled_batches`.
    """
    counts = (f"(SELECT count() FROM {t})" for t in ("runs", "rolled_batches", "health_reports"))
    return tuple(database.value(f"SELECT ({', '.join(counts)})"))


def runaways(database: Database, since: datetime) -> list[FlaggedRun]:
    """Return the flagged runs that deserve an alert, and have been heard from since a moment.

    One whose heartbeats are coming is news, whatever its agent's clock says.
    """
    rows = database.rows(
        f"""
        SELECT chain, environment, run_id, flagged_at, received_at, (outcome = 'running')::Bool,
            runaway, runaway_severity, loop_block, loop_count,
            model_calls + model_errors + tool_calls, cost_usd, open_step
        FROM current_runs
        WHERE runaway_severity != '' AND received_at > {{since:{STAMP}}}
            AND ({_ENDED} > {{ended:{STAMP}}} OR outcome = 'running' AND source = '{OWN_SOURCE}')
        """,
        {"since": since, "ended": since - _BACKFILL},
    )
    return [FlaggedRun(*row.values()) for row in rows]


def bypasses(database: Database, since: datetime) -> list[Bypass]:
    """Return the runs of which an unapproved call has come since a moment, newest first."""
    rows = database.rows(
        "SELECT chain, environment, run_id, approval_bypasses, bypassed_at FROM current_runs "
        f"WHERE received_at > {{since:{STAMP}}} AND bypassed_at > {{since:{STAMP}}} "
        f"AND {_ENDED} > {{ended:{STAMP}}} ORDER BY bypassed_at DESC",
        {"since": since, "ended": since - _BACKFILL},
    )
    return [Bypass(*row.values()) for row in rows]


def spend(database: Database, moments: Collection[datetime]) -> dict[datetime, dict[str, float]]:
    """Return each chain's dollars since each moment.

    Calls count by the minute in which they started, so an old run's new calls count. In a moment's
    own minute, only the runs that began after it do.
    """
    rows = database.rows(
        f"""
        WITH toInt64(spent.minute) * 1000000 AS minute, {PLACED} AS placed
        SELECT chain, sumForEach(arrayMap(
            since -> spent.cost_usd * (minute > since OR minute + 60e6 > since AND placed > since),
            {{moments:Array(Int64)}}
        )) AS dollars
        FROM current_runs ARRAY JOIN spend AS spent
        WHERE received_at > {{oldest:{STAMP}}} AND {_ENDED} > {{oldest:{STAMP}}}
        GROUP BY chain
        """,
        {"moments": list(map(microseconds, moments)), "oldest": min(moments)},
    )
    return {
        moment: {row["chain"]: row["dollars"][index] for row in rows}
        for index, moment in enumerate(moments)
    }


def last_heard(database: Database, since: datetime) -> dict[Series, datetime]:
    rows = database.rows(
        "SELECT chain, environment, max(received_at) AS heard FROM current_runs "
        f"WHERE received_at > {{since:{STAMP}}} GROUP BY chain, environment",
        {"since": since},
    )
    return {Series(row["chain"], row["environment"]): row["heard"] for row in rows}


def outcome_counts(database: Database, now: datetime) -> list[OutcomeCount]:
    """Count the runs that started in the last hour and the last 24 hours."""
    rows = database.rows(
        f"""
        SELECT chain, environment, outcome, countIf(started_at > {{hour:{STAMP}}}) AS hour,
            count() AS day
        FROM current_runs WHERE started_at > {{day:{STAMP}}} GROUP BY ALL ORDER BY ALL
        """,
        {"hour": now - timedelta(hours=1), "day": now - timedelta(days=1)},
    )
    return [OutcomeCount(**row) for row in rows]
