"""What feedback says of the selected runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection, read


@dataclass(frozen=True)
class FeedbackTotals:
    chain: str
    name: str
    runs: int
    finished_runs: int
    passed: int
    failed: int
    mean_score: float | None


class Unconfirmed(NamedTuple):
    """Good runs that have not passed all of some feedback."""

    failed: int
    awaited: int


def feedback_totals(database: Database, selection: Selection) -> list[FeedbackTotals]:
    columns = {
        "chain": "chain",
        "name": "given.name",
        "runs": "count()",
        "finished_runs": "countIf(verdict != 'open')",
        "passed": "countIf(ifNull(given.passed, false))",
        "failed": "countIf(NOT ifNull(given.passed, true))",
        "mean_score": "round(avg(given.score), 9)",
    }
    tail = "GROUP BY chain, _name ORDER BY chain, _runs DESC, _name"
    rows = read(database, selection, columns, join="feedback AS given", tail=tail)
    return [FeedbackTotals(**row) for row in rows]


def finished_runs(database: Database, selection: Selection) -> dict[str, int]:
    columns = {"chain": "chain", "runs": "count()"}
    rows = read(database, selection, columns, where="verdict != 'open'", tail="GROUP BY chain")
    return {row["chain"]: row["runs"] for row in rows}


def unconfirmed(database: Database, selection: Selection, names: Sequence[str]) -> Unconfirmed:
    failed, passed = (
        f"arrayFilter((_, passed) -> ifNull(passed = {verdict}, 0), feedback.name, feedback.passed)"
        for verdict in ("false", "true")
    )
    has_failed = f"hasAny({failed}, {{names:Array(String)}})"
    columns = {
        "failed": f"countIf({has_failed})",
        "awaited": f"countIf(NOT {has_failed} AND NOT hasAll({passed}, {{names:Array(String)}}))",
    }
    parameters = {"names": list(names)}
    [row] = read(database, selection, columns, where="verdict = 'good'", parameters=parameters)
    return Unconfirmed(**row)
