"""Second attempts, pauses, and side effects that happened twice."""

from dataclasses import dataclass, field
from datetime import datetime

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import PAUSED, RETRIED, Selection, quantile, read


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
    columns = {
        "chain": "chain",
        "runs": "count()",
        "resumed_runs": "countIf(length(attempts) > 1)",
        "resumed_completed": "countIf(length(attempts) > 1 AND verdict = 'good')",
        "retried_runs": f"countIf({RETRIED})",
        "retried_completed": f"countIf({RETRIED} AND verdict = 'good')",
        "retried_open": f"countIf({RETRIED} AND outcome IN ('running', 'waiting'))",
        "paused_runs": f"countIf({PAUSED})",
        "waited_seconds": "round(sum(waited_seconds), 6)",
        "waited_p50_seconds": quantile(0.5, "waited_seconds", "waited_seconds > 0"),
        "waited_p95_seconds": quantile(0.95, "waited_seconds", "waited_seconds > 0"),
        "repeated_effect_runs": "countIf(notEmpty(repeated_effects))",
    }
    rows = read(database, selection, columns, tail="GROUP BY chain ORDER BY chain")
    return [RecoveryTotals(**row) for row in rows]


def waiting_totals(database: Database, selection: Selection) -> list[WaitingTotals]:
    columns = {
        "chain": "chain",
        "waiting_runs": "count()",
        "waiting_since": "min(attempts.ended_at[-1])",
    }
    # The deadline has an index.
    waits = "outcome = 'waiting' AND deadline > toDateTime64(0, 6, 'UTC')"
    rows = read(database, selection, columns, where=waits, tail="GROUP BY chain")
    return [WaitingTotals(**row) for row in rows]


def tools_listed_in(column: str, database: Database, selection: Selection) -> list[ToolInRuns]:
    columns = {
        "chain": "chain",
        "tool": "listed",
        "runs": "count()",
        "last_run_id": "argMax(run_id, started_at)",
    }
    tail = "GROUP BY chain, listed ORDER BY _runs DESC, chain, listed"
    rows = read(database, selection, columns, join=f"{column} AS listed", tail=tail)
    return [ToolInRuns(**row) for row in rows]
