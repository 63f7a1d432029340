"""Decisions on tool calls, and the calls that went without one."""

from dataclasses import dataclass
from datetime import datetime

from chainslo_storage.database import Database
from chainslo_storage.queries.recovery import ToolInRuns, tools_listed_in
from chainslo_storage.queries.runs import RUN_COLUMNS
from chainslo_storage.queries.selection import Selection, read


@dataclass(frozen=True)
class ListedApproval:
    run_id: str
    chain: str
    tool: str
    digest: str
    approved: bool
    by: str | None
    reason: str | None
    asked_at: datetime | None
    decided_at: datetime
    waited_seconds: float | None


@dataclass(frozen=True)
class ApprovalList:
    approvals: list[ListedApproval]
    """Newest first."""
    total: int
    bypasses: list[ToolInRuns]


def approvals(database: Database, selection: Selection, limit: int) -> ApprovalList:
    rows = read(
        database,
        selection,
        {"run_id": "run_id", "chain": "chain", "given": "given", "total": "count() OVER ()"},
        join=f"{RUN_COLUMNS['approvals']} AS given",
        tail="ORDER BY given.decided_at DESC, run_id, given.digest LIMIT {limit:UInt32}",
        parameters={"limit": limit},
    )
    return ApprovalList(
        [ListedApproval(row["run_id"], row["chain"], **row["given"]) for row in rows],
        rows[0]["total"] if rows else 0,
        tools_listed_in("approval_bypasses", database, selection),
    )
