"""A set of traces, staged in `rollup_work` so that no list of ids passes through Python."""

from typing import Any

from chainslo_storage.database import Database

WORK = "rollup_work WHERE revision = {revision:UInt64}"


def _staged_in(source: str) -> str:
    return (
        "toDate(started_at) IN {days:Array(Date)} "
        f"AND (toStartOfHour(started_at), trace_id) IN (SELECT hour, trace_id FROM {source})"
    )


IN_WORK = _staged_in(WORK)
"""Selects the staged traces' spans, or their runs."""


def work_parameters(database: Database, revision: int) -> dict[str, Any]:
    """Return the values that `IN_WORK` needs."""
    days = database.value(
        f"SELECT groupUniqArray(toDate(hour)) FROM {WORK}", {"revision": revision}
    )
    return {"revision": revision, "days": days}


def staged_spans(*, stragglers: bool) -> str:
    """Select the staged traces' spans, reading far less than `IN_WORK` does on a busy server.

    Trace ids are random, so a few thousand touch nearly every granule of their hour. This leaves
    out what came before `{received_from}`, and looks up apart the stragglers that began earlier.
    One condition with an OR would leave out nothing. The statement needs `SKIP_OLD_PARTS`.
    """
    bound = "toDateTime({received_from:UInt32}, 'UTC')"
    recent = _staged_in(f"{WORK} AND received_from >= {bound}")
    conditions = [f"{recent} AND received_at >= {bound}"]
    if stragglers:
        conditions.append(_staged_in(f"{WORK} AND received_from < {bound}"))
    return " UNION ALL ".join(f"SELECT * FROM spans FINAL WHERE {each}" for each in conditions)


# FINAL would read the old parts after all, for earlier copies of a span. They hold none.
SKIP_OLD_PARTS = "use_skip_indexes_if_final_exact_mode = 0"
