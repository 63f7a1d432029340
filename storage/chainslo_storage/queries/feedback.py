"""What feedback says of the selected runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection, read
from chainslo_storage.queries.sums import add_up, count, mean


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
    keys = {"chain": "chain", "name": "given.name"}
    figures = {
        "runs": count(),
        "finished_runs": count("verdict != 'open'"),
        "passed": count("ifNull(given.passed, false)"),
        "failed": count("NOT ifNull(given.passed, true)"),
        "mean_score": mean("ifNull(given.score, 0)", "given.score IS NOT NULL"),
    }
    rows = add_up(database, selection, keys, figures, join="feedback AS given")
    return sorted((FeedbackTotals(**row) for row in rows), key=lambda e: (e.chain, -e.runs, e.name))


def finished_runs(database: Database, selection: Selection) -> dict[str, int]:
    rows = add_up(
        database, selection, {"chain": "chain"}, {"runs": count()}, where="verdict != 'open'"
    )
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
