"""The past, summed up finely enough to replay."""

from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

from chainslo._judging.runaways import COSTLY_LOOP_USD, LONG_LOOP_ROUNDS
from chainslo_storage.alerting.counts import Range
from chainslo_storage.alerting.judged_runs import JUDGED_RUNS, Series, Thresholds, per_objective
from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

Periods = dict[Series, list[tuple[datetime, datetime]]]

_MINUTE = 60_000_000
_NEVER = 2**62
_OF_CHAIN = "({only:Nullable(String)} IS NULL OR chain = {only:Nullable(String)})"


class Cohort(NamedTuple):
    """Runs that were placed together, and whose outcomes were known together."""

    placed: int
    decided: int
    runs: int
    bad: int
    waiting: int


def cohorts(
    database: Database,
    thresholds: Thresholds,
    objective: str,
    span: Range,
    chain: str | None,
    *,
    exact: bool,
) -> dict[Series, list[Cohort]]:
    """Times are rounded up to the minute, unless `exact` keeps each run's own place."""
    asked = "{objective:String}"
    rows = database.rows(
        f"""
        WITH
            {per_objective("missed", asked)} AS missed,
            if(going AND NOT missed, {_NEVER}, greatest(toUnixTimestamp64Micro(ended_at), placed))
                AS known
        SELECT chain, environment, arraySort(groupArray((start, end, runs, bad, waiting))) AS all
        FROM (
            SELECT chain, environment,
                intDiv(placed + {{step:Int64}} - 1, {{step:Int64}}) * {{step:Int64}} AS start,
                intDiv(known + {_MINUTE - 1}, {_MINUTE}) * {_MINUTE} AS end,
                count() AS runs, countIf(missed) AS bad, countIf(paused AND NOT missed) AS waiting
            FROM {JUDGED_RUNS}
            WHERE {per_objective("judged", asked)} AND placed <= {{until:Int64}} AND {_OF_CHAIN}
            GROUP BY ALL
        )
        GROUP BY chain, environment
        """,
        {
            **thresholds.parameters(span[0]),
            "until": span[1],
            "objective": objective,
            "step": 1 if exact else _MINUTE,
            "only": chain,
        },
    )
    return {Series(r["chain"], r["environment"]): [Cohort(*c) for c in r["all"]] for r in rows}


def activity(database: Database, since: datetime, until: datetime, chain: str | None) -> Periods:
    """Return when attempts were under way, one period for each minute in which some began."""
    return _periods(
        database,
        f"""
        SELECT chain, environment, min(attempt.started_at) AS start, max(attempt.ended_at) AS end
        FROM current_runs ARRAY JOIN attempts AS attempt
        WHERE ended_at > {{since:{STAMP}}} AND attempt.ended_at > {{since:{STAMP}}}
            AND attempt.started_at <= {{until:{STAMP}}} AND {_OF_CHAIN}
        GROUP BY chain, environment, toStartOfMinute(attempt.started_at) ORDER BY start
        """,
        {"since": since, "until": until, "only": chain},
    )


def flagged(
    database: Database, since: datetime, until: datetime, chain: str | None, *, paging: bool = False
) -> Periods:
    """Return each runaway's time from its flag to its last span, by the agent's clock.

    With `paging`, return only the time in which it deserved a page: a long loop's ends with it.
    """
    end, which = "ended_at", "runaway_severity != '' OR runaway != '' AND toUInt64(progress_at) = 0"
    if paging:
        end = "if(runaway = 'loop' AND toUInt64(loop_ended_at) != 0, loop_ended_at, ended_at)"
        which = (
            "runaway IN ('calls', 'cost') OR runaway = 'loop' "
            f"AND (loop_count >= {LONG_LOOP_ROUNDS} OR loop_cost_usd >= {COSTLY_LOOP_USD})"
        )
    return _periods(
        database,
        f"""
        SELECT chain, environment,
            subtractMicroseconds(ended_at, age('microsecond', flagged_at, received_at)) AS start,
            {end} AS end
        FROM current_runs
        WHERE ({which}) AND ended_at > {{since:{STAMP}}} AND start <= {{until:{STAMP}}}
            AND {_OF_CHAIN}
        ORDER BY start
        """,
        {"since": since, "until": until, "only": chain},
    )


def spend_by_minute(
    database: Database, since: datetime, chain: str | None
) -> dict[str, dict[int, float]]:
    """Return dollars by chain and minute. With no chain chosen, the empty name holds the total."""
    rows = database.rows(
        f"""
        SELECT name, sumMap([toInt64(spent.minute) * 1000000], [spent.cost_usd]) AS minutes
        FROM current_runs
        ARRAY JOIN spend AS spent
        ARRAY JOIN if({{only:Nullable(String)}} IS NULL, [toString(chain), ''], [chain]) AS name
        WHERE ended_at > {{since:{STAMP}}} AND {_OF_CHAIN}
        GROUP BY name
        """,
        {"since": since, "only": chain},
    )
    return {row["name"]: dict(zip(*row["minutes"], strict=True)) for row in rows}


def _periods(database: Database, sql: str, parameters: dict[str, Any]) -> Periods:
    found = defaultdict(list)
    for row in database.rows(sql, parameters):
        found[Series(row["chain"], row["environment"])].append((row["start"], row["end"]))
    return dict(found)
