"""What the alerts that need no objective look at."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from chainslo_storage.alerting.incidents import STAMP
from chainslo_storage.alerting.judged_runs import Series
from chainslo_storage.database import Database

# A run that ended this long before it reached the server is history being loaded, not news.
_BACKFILL = timedelta(hours=1)


@dataclass(frozen=True)
class Runaways:
    """A series' flagged runs. The fields from `run_id` on describe the most urgent of them."""

    chain: str
    environment: str
    runs: int
    total_cost_usd: float
    heard_at: datetime
    settled: bool
    """At least one has stopped, or gone quiet."""

    run_id: str
    persists: bool
    """It is running, and was heard from a full grace period after it was flagged."""

    reason: str
    block: list[str]
    repeats: int
    calls: int
    cost_usd: float
    step: str


@dataclass(frozen=True)
class Spend:
    chain: str
    hour: float
    day: float


@dataclass(frozen=True)
class Loss:
    service: str
    environment: str
    dropped_spans: int
    broken_hooks: list[str]
    hosts: list[str]
    reported_at: datetime


@dataclass(frozen=True)
class OutcomeCount:
    chain: str
    environment: str
    outcome: str
    hour: int
    day: int


def edition(database: Database) -> tuple[int, ...]:
    """Return something that changes whenever a run or a health report is written.

    Bare counts come from metadata. Merges shrink `runs`, but each pass adds to `rolled_batches`.
    """
    counts = (f"(SELECT count() FROM {t})" for t in ("runs", "rolled_batches", "health_reports"))
    return tuple(database.value(f"SELECT ({', '.join(counts)})"))


def runaways(
    database: Database, now: datetime, within: timedelta, grace: timedelta
) -> list[Runaways]:
    rows = database.rows(
        f"""
        WITH
            toIntervalSecond({{grace:UInt32}}) AS grace,
            outcome = 'running' AND received_at >= flagged_at + grace AS goes_on
        SELECT chain, environment, count(), sum(cost_usd), max(received_at),
            max(outcome != 'running' OR received_at + grace <= {{now:{STAMP}}})::Bool,
            untuple(argMax(
                (
                    run_id, goes_on::Bool, runaway, loop_block, loop_count,
                    model_calls + model_errors + tool_calls, cost_usd, open_step
                ),
                (goes_on, cost_usd, run_id)
            ))
        FROM current_runs
        WHERE runaway != '' AND received_at > {{since:{STAMP}}} AND ended_at > {{ended:{STAMP}}}
        GROUP BY chain, environment
        """,
        {
            "now": now,
            "since": now - within,
            "ended": now - within - _BACKFILL,
            "grace": int(grace.total_seconds()),
        },
    )
    return [Runaways(*row.values()) for row in rows]


def spend(database: Database, now: datetime) -> list[Spend]:
    """Return dollars by the minute in which calls started, so an old run's new calls count."""
    rows = database.rows(
        f"""
        SELECT chain, sumIf(spent.cost_usd, spent.minute > {{hour:{STAMP}}}) AS hour,
            sum(spent.cost_usd) AS day
        FROM current_runs ARRAY JOIN spend AS spent
        WHERE ended_at > {{day:{STAMP}}} AND spent.minute > {{day:{STAMP}}}
        GROUP BY chain
        """,
        {"hour": now - timedelta(hours=1), "day": now - timedelta(days=1)},
    )
    return [Spend(**row) for row in rows]


def last_heard(database: Database, since: datetime) -> dict[Series, datetime]:
    rows = database.rows(
        "SELECT chain, environment, max(received_at) AS heard FROM current_runs "
        f"WHERE received_at > {{since:{STAMP}}} GROUP BY chain, environment",
        {"since": since},
    )
    return {Series(row["chain"], row["environment"]): row["heard"] for row in rows}


def losses(database: Database, since: datetime) -> list[Loss]:
    rows = database.rows(
        f"""
        SELECT service, environment, sum(dropped_spans),
            arraySort(groupUniqArrayIf(5)(broken_hook, broken_hook != '')),
            arraySort(groupUniqArrayIf(5)(host, host != '')), max(received_at)
        FROM health_reports FINAL
        WHERE received_at > {{since:{STAMP}}} AND (dropped_spans > 0 OR broken_hook != '')
        GROUP BY service, environment
        """,
        {"since": since},
    )
    return [Loss(*row.values()) for row in rows]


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
