"""Second attempts, pauses, and side effects that happened twice."""

from dataclasses import dataclass, field
from datetime import datetime

from chainslo_storage.database import Database, Row
from chainslo_storage.queries.selection import PAUSED, RETRIED, Selection, quantile, read
from chainslo_storage.queries.sums import LAST_RUN_ID, Figure, add_quantiles, add_up, count
from chainslo_storage.rollup.tables import IS_OPEN


@dataclass(frozen=True)
class RecoveryTotals:
    chain: str
    runs: int
    resumed_runs: int
    """Runs with a second attempt, for whatever reason."""
    resumed_completed: int
    retried_runs: int
    """Those that were taken up again after something other than a pause."""
    retried_completed: int
    retried_open: int
    paused_runs: int
    waited_seconds: float
    """In pauses that have ended."""
    waited_p50_seconds: float | None
    waited_p95_seconds: float | None
    repeated_effect_runs: int
    waiting_runs: int = field(default=0, kw_only=True)
    waiting_since: datetime | None = field(default=None, kw_only=True)
    """When the longest of the pauses that still last began."""


@dataclass(frozen=True)
class WaitingTotals:
    chain: str
    waiting_runs: int
    waiting_since: datetime


@dataclass(frozen=True)
class ToolInRuns:
    chain: str
    tool: str
    runs: int
    last_run_id: str


def recovery_totals(database: Database, selection: Selection) -> list[RecoveryTotals]:
    keys = {"chain": "chain"}
    figures = {
        "runs": count(),
        "resumed_runs": count("length(attempts.outcome) > 1"),
        "resumed_completed": count("length(attempts.outcome) > 1 AND verdict = 'good'"),
        "retried_runs": count(RETRIED),
        "retried_completed": count(f"{RETRIED} AND verdict = 'good'"),
        "retried_open": count(f"{RETRIED} AND outcome IN ('running', 'waiting')"),
        "paused_runs": count(PAUSED),
        "waited_seconds": Figure("sum(waited_seconds)", lambda parts: round(sum(parts), 6)),
        "repeated_effect_runs": count("notEmpty(repeated_effects)"),
    }
    waits = {
        f"waited_p{level}_seconds": quantile(level / 100, "waited_seconds", "waited_seconds > 0")
        for level in (50, 95)
    }
    unknown: Row = dict.fromkeys(waits)
    rows = [row | unknown for row in add_up(database, selection, keys, figures)]
    add_quantiles(database, selection, [row for row in rows if row["waited_seconds"]], keys, waits)
    return sorted((RecoveryTotals(**row) for row in rows), key=lambda each: each.chain)


def waiting_totals(database: Database, selection: Selection) -> list[WaitingTotals]:
    columns = {
        "chain": "chain",
        "waiting_runs": "count()",
        "waiting_since": "min(attempts.ended_at[-1])",
    }
    # The deadline has an index.
    waits = f"outcome = 'waiting' AND {IS_OPEN}"
    rows = read(database, selection, columns, where=waits, tail="GROUP BY chain")
    return [WaitingTotals(**row) for row in rows]


def tools_listed_in(column: str, database: Database, selection: Selection) -> list[ToolInRuns]:
    keys, figures = (
        {"chain": "chain", "tool": "listed"},
        {"runs": count(), "last_run_id": LAST_RUN_ID},
    )
    rows = add_up(database, selection, keys, figures, join=f"{column} AS listed")
    return sorted((ToolInRuns(**row) for row in rows), key=lambda e: (-e.runs, e.chain, e.tool))
