"""Pages of runs."""

import base64
import re
from dataclasses import dataclass, replace

from chainslo._judging.vocabulary import RUN_ID
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_storage.database import Database
from chainslo_storage.queries.runs import (
    Position,
    RunRecord,
    Sort,
    count_runs,
    list_runs,
    runaway_totals,
)
from chainslo_storage.queries.selection import Selection

MAX_PAGE = 10_000
_CURSOR = re.compile(rf"([a-z]+) (-?[0-9]{{1,18}}) ({RUN_ID.pattern})")


@dataclass(frozen=True)
class RunPage:
    runs: list[RunRecord]
    next: str | None
    total: int


@dataclass(frozen=True)
class RunawayList:
    total: int
    running: int
    loop_cost_usd: float
    runs: list[RunRecord]
    """Those still running first, and then the newest."""


def runs(
    database: Database,
    selection: Selection,
    sort: Sort = "newest",
    limit: int = 100,
    *,
    cursor: str | None = None,
    offset: int = 0,
) -> RunPage:
    """Page by `cursor`, which new runs do not shift, or by `offset`, to jump."""
    if not 1 <= limit <= MAX_PAGE:
        raise BadQuestion(f"limit must be from 1 to {MAX_PAGE}, not {limit}.")
    if not 0 <= offset < 2**32:
        raise BadQuestion(f"offset must be a count of runs, not {offset}.")
    after = _position(cursor, sort) if cursor else None
    found = list_runs(database, selection, sort, limit + 1, after=after, offset=offset)
    more = len(found) > limit
    return RunPage(
        runs=[run for _, run in found[:limit]],
        next=_cursor(found[limit - 1][0], sort) if more else None,
        total=count_runs(database, selection) if more or after or offset else len(found),
    )


def runaways(database: Database, selection: Selection, limit: int = 100) -> RunawayList:
    flagged = replace(selection, runaway=True)
    totals = runaway_totals(database, flagged)
    listed = runs(database, flagged, limit=limit).runs
    if totals.running > sum(run.outcome == "running" for run in listed):
        listed += runs(database, replace(flagged, outcomes=("running",)), limit=limit).runs
    unique = {run.run_id: run for run in listed}.values()
    return RunawayList(
        total=totals.runs,
        running=totals.running,
        loop_cost_usd=totals.loop_cost_usd,
        runs=sorted(unique, key=lambda run: run.outcome != "running")[:limit],
    )


def _cursor(position: Position, sort: Sort) -> str:
    text = f"{sort} {position.rank} {position.run_id}"
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _position(cursor: str, sort: Sort) -> Position:
    try:
        parts = _CURSOR.fullmatch(base64.urlsafe_b64decode(cursor + "==").decode())
    except ValueError:
        parts = None
    if not parts:
        raise BadQuestion("cursor is not one that this server gave. Pass a page's `next` as it is.")
    if parts[1] != sort:
        raise BadQuestion(f"cursor belongs to sort={parts[1]}, not sort={sort}.")
    return Position(int(parts[2]), parts[3])
