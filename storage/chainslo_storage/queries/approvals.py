"""Decisions on tool calls, and the calls that went without one."""

from dataclasses import dataclass

from chainslo_storage.database import Database
from chainslo_storage.queries.recovery import ToolInRuns, tools_listed_in
from chainslo_storage.queries.runs import RUN_COLUMNS, GivenApproval
from chainslo_storage.queries.selection import Selection, read


class ListedApproval(GivenApproval):
    run_id: str
    chain: str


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
        [{"run_id": row["run_id"], "chain": row["chain"]} | row["given"] for row in rows],
        rows[0]["total"] if rows else 0,
        tools_listed_in("approval_bypasses", database, selection),
    )
