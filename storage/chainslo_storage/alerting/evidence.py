"""What a page can say about the runs behind it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from chainslo_storage.alerting.judged_runs import JUDGED_RUNS, Thresholds, per_objective
from chainslo_storage.database import Database

# How far back to look for the version that a new one replaced.
_VERSION_MEMORY = 7 * 86_400 * 10**6
# The provider's code says more than the class of the exception that carried it.
_ERROR = "toString(if(error_code = '' OR error_type IN ('', ending), error_type, error_code))"
_MISSED = per_objective("missed", "objective")
_CASES = f"""
{JUDGED_RUNS} AS runs JOIN (
    SELECT asked.1 AS of_chain, asked.2 AS of_environment, asked.3 AS objective, asked.4 AS since
    FROM (SELECT arrayJoin({{cases:Array(Tuple(String, String, String, Int64))}}) AS asked)
) AS cases ON chain = of_chain AND environment = of_environment
"""
_CASE = "of_chain, of_environment, objective, since"


class Case(NamedTuple):
    """The runs of a series that were placed after `since` and missed an objective."""

    chain: str
    environment: str
    objective: str
    since: int


@dataclass(frozen=True)
class MissedRuns:
    """Missed runs with one story. For cost and duration, `step` is where most of it went."""

    step: str
    outcome: str
    error_type: str
    abandoned_by: str
    runs: int
    first_started_at: datetime


@dataclass(frozen=True)
class Version:
    name: str
    first_placed: int
    runs: int
    missed: int


@dataclass(frozen=True)
class SharedError:
    chain: str
    environment: str
    error_type: str
    since: int
    """These runs lie between this case's `since` and the next one's."""

    runs: int


def stops(
    database: Database, thresholds: Thresholds, cases: Sequence[Case]
) -> dict[Case, list[MissedRuns]]:
    rows = database.rows(
        f"""
        SELECT {_CASE},
            multiIf(
                objective = 'cost', steps.name[indexOf(steps.cost_usd, arrayMax(steps.cost_usd))],
                objective = 'duration', steps.name[indexOf(steps.seconds, arrayMax(steps.seconds))],
                stopped_at
            ) AS step,
            outcome, {_ERROR} AS error, abandoned_by, count() AS runs,
            min(started_at) AS first_started_at
        FROM {_CASES} WHERE placed > since AND {_MISSED}
        GROUP BY ALL ORDER BY runs DESC, step, error LIMIT 200 BY {_CASE}
        """,
        _parameters(thresholds, cases),
    )
    found = defaultdict(list)
    for row in rows:
        cells = list(row.values())
        found[Case(*cells[:4])].append(MissedRuns(*cells[4:]))
    return found


def versions(
    database: Database, thresholds: Thresholds, cases: Sequence[Case]
) -> dict[Case, list[Version]]:
    """Return each case's last few versions, newest first, with their runs since it began."""
    rows = database.rows(
        f"""
        SELECT {_CASE}, version, min(placed) AS first_placed, countIf(placed > since) AS runs,
            countIf(placed > since AND {_MISSED}) AS missed
        FROM {_CASES} GROUP BY ALL ORDER BY first_placed DESC LIMIT 10 BY {_CASE}
        """,
        _parameters(thresholds, cases, further_back=_VERSION_MEMORY),
    )
    found = defaultdict(list)
    for row in rows:
        cells = list(row.values())
        found[Case(*cells[:4])].append(Version(*cells[4:]))
    return found


def shared_errors(
    database: Database, thresholds: Thresholds, cases: Sequence[Case], errors: Sequence[str]
) -> list[SharedError]:
    cuts = sorted({case.since for case in cases})
    rows = database.rows(
        f"""
        SELECT chain, environment, {_ERROR} AS error,
            roundDown(placed - 1, {{cuts:Array(Int64)}}) AS since, count() AS runs
        FROM {JUDGED_RUNS}
        WHERE completion_missed AND placed > {{oldest:Int64}}
            AND error IN {{errors:Array(String)}}
        GROUP BY ALL
        """,
        {**thresholds.parameters(cuts[0]), "cuts": cuts, "errors": list(errors)},
    )
    return [SharedError(*row.values()) for row in rows]


def _parameters(
    thresholds: Thresholds, cases: Sequence[Case], further_back: int = 0
) -> dict[str, Any]:
    oldest = min(case.since for case in cases) - further_back
    return {**thresholds.parameters(oldest), "cases": [tuple(case) for case in set(cases)]}
