"""Counts of runs for all chains at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from operator import add
from typing import NamedTuple

from chainslo_storage.alerting.judged_runs import (
    JUDGED_RUNS,
    JUST_BEFORE_PLACED,
    OBJECTIVES,
    Series,
    Thresholds,
)
from chainslo_storage.database import Database, Row
from chainslo_storage.hours import Grouping, partial_rows

_COUNTS = ", ".join(
    f"""[
        countIf({name}_judged), countIf({name}_missed),
        countIf({name}_judged AND going AND NOT {name}_missed),
        countIf({name}_judged AND paused AND NOT {name}_missed), countIf(NOT {name}_judged)
    ] AS {name}"""
    for name in OBJECTIVES
)
_FEEDBACK_COUNTS = ", ".join(
    f"sumMap({column}, arrayMap(name -> 1, {column})) AS {column}_runs"
    for column in ("feedback_judged", "feedback_missed")
)


class Counts(NamedTuple):
    """`runs` holds the bad, running and waiting ones, but not those left out as unpriced."""

    runs: int = 0
    bad: int = 0
    running: int = 0
    waiting: int = 0
    unpriced: int = 0

    @property
    def decided(self) -> int:
        return self.runs - self.running - self.waiting


ByObjective = Mapping[str, Counts]

Range = tuple[int, int]
"""Runs placed after the first moment, and no later than the second."""


class Slices(dict[int, ByObjective]):
    """One series' counts between neighbouring cuts, by the earlier cut."""

    def add(self, cut: int, more: ByObjective) -> None:
        known = self.get(cut, {})
        self[cut] = {**known} | {
            name: Counts(*map(add, known[name], counts)) if name in known else counts
            for name, counts in more.items()
        }

    def between(self, objective: str, since: int, until: int) -> Counts:
        within = (
            counts.get(objective, Counts()) for cut, counts in self.items() if since <= cut < until
        )
        return Counts(*map(sum, zip(*within, strict=True)))


def count_slices(
    database: Database,
    thresholds: Thresholds,
    cuts: Iterable[int],
    until: int,
    chain: str | None = None,
) -> dict[Series, Slices]:
    """Count every series' runs between the same cuts."""
    query = Grouping(
        "chain, environment",
        _counts(thresholds),
        JUDGED_RUNS,
        "true" if chain is None else "chain = {only:String}",
        {**thresholds.parameters(0), "only": chain or ""},
        JUST_BEFORE_PLACED,
    )
    found: dict[Series, Slices] = defaultdict(Slices)
    for cut, row in partial_rows(database, query, sorted(set(cuts)), until):
        found[Series(row["chain"], row["environment"])].add(cut, _by_objective(row))
    return dict(found)


def count_ranges(
    database: Database, thresholds: Thresholds, wanted: Collection[tuple[Series, Range]]
) -> dict[tuple[Series, Range], ByObjective]:
    """Count runs in ranges that differ from series to series. Empty ranges are left out."""
    if not wanted:
        return {}
    rows = database.rows(
        f"""
        SELECT chain, environment, since, until, {_counts(thresholds)}
        FROM {JUDGED_RUNS} AS runs JOIN (
            SELECT range.1 AS of_chain, range.2 AS of_environment,
                range.3 AS since, range.4 AS until
            FROM (SELECT arrayJoin({{ranges:Array(Tuple(String, String, Int64, Int64))}}) AS range)
        ) AS ranges ON chain = of_chain AND environment = of_environment
        WHERE placed > since AND placed <= until
        GROUP BY chain, environment, since, until
        """,
        {
            **thresholds.parameters(min(since for _, (since, _) in wanted)),
            "ranges": [(*series, *span) for series, span in wanted],
        },
    )
    return {
        (Series(row["chain"], row["environment"]), (row["since"], row["until"])): _by_objective(row)
        for row in rows
    }


def first_running(
    database: Database, thresholds: Thresholds, after: Collection[tuple[Series, int]]
) -> dict[tuple[Series, int], int]:
    """Return where the oldest run that is still going was placed, of those after each moment."""
    if not after:
        return {}
    rows = database.rows(
        f"""
        SELECT chain, environment, since, min(placed) AS first
        FROM {JUDGED_RUNS} AS runs JOIN (
            SELECT start.1 AS of_chain, start.2 AS of_environment, start.3 AS since
            FROM (SELECT arrayJoin({{starts:Array(Tuple(String, String, Int64))}}) AS start)
        ) AS starts ON chain = of_chain AND environment = of_environment
        WHERE going AND placed > since
        GROUP BY chain, environment, since
        """,
        {
            **thresholds.parameters(min(moment for _, moment in after)),
            "starts": [(*series, moment) for series, moment in after],
        },
    )
    return {(Series(r["chain"], r["environment"]), r["since"]): r["first"] for r in rows}


class RecentRun(NamedTuple):
    placed: int
    ended: int
    bad: bool
    running: bool


def recent_runs(
    database: Database, thresholds: Thresholds, chains: list[str] | None, since: int, most: int
) -> dict[Series, list[RecentRun]]:
    """Return each series' last runs, newest first and without the waiting ones."""
    rows = database.rows(
        f"""
        SELECT chain, environment, groupArraySorted({most:d})(
            (-placed, -toUnixTimestamp64Micro(ended_at), completion_missed, going)
        ) AS last
        FROM {JUDGED_RUNS}
        WHERE NOT paused {"" if chains is None else "AND chain IN {only:Array(String)}"}
        GROUP BY chain, environment
        """,
        {**thresholds.parameters(since), "only": chains or []},
    )
    return {
        Series(row["chain"], row["environment"]): [
            RecentRun(-placed, -ended, bool(bad), bool(going))
            for placed, ended, bad, going in row["last"]
        ]
        for row in rows
    }


def _counts(thresholds: Thresholds) -> str:
    return f"{_COUNTS}, {_FEEDBACK_COUNTS}" if thresholds.feedback else _COUNTS


def _by_objective(row: Row) -> ByObjective:
    judged, missed = (
        dict(zip(*row.get(column, ()), strict=True))
        for column in ("feedback_judged_runs", "feedback_missed_runs")
    )
    by_feedback = {name: Counts(runs, missed.get(name, 0)) for name, runs in judged.items()}
    return {name: Counts(*row[name]) for name in OBJECTIVES} | by_feedback
