"""A set of traces, staged in `rollup_work` so that no list of ids passes through Python."""

from typing import Any

from chainslo_storage.database import Database

WORK = "rollup_work WHERE revision = {revision:UInt64}"

IN_WORK = (
    "toDate(started_at) IN {days:Array(Date)} "
    f"AND (toStartOfHour(started_at), trace_id) IN (SELECT hour, trace_id FROM {WORK})"
)
"""Selects the staged traces' spans, or their runs."""


def work_parameters(database: Database, revision: int) -> dict[str, Any]:
    """Return the values that `IN_WORK` needs."""
    days = database.value(
        f"SELECT groupUniqArray(toDate(hour)) FROM {WORK}", {"revision": revision}
    )
    return {"revision": revision, "days": days}
