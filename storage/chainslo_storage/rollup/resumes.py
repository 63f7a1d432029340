"""Other producers' pauses. All that shows a resume is a later run in the same conversation."""

from collections.abc import Iterable

from chainslo._judging.facts import Facts
from chainslo._judging.spans import OWN_SOURCE
from chainslo._judging.vocabulary import Outcome
from chainslo_storage.database import Database
from chainslo_storage.traces import TraceHour

_OF_THESE = "FROM current_runs WHERE conversation_id IN {conversations:Array(String)}"
_THREAD = "chain, environment, conversation_id"


def with_resumes(database: Database, runs: list[Facts]) -> list[Facts]:
    """Return the runs, with those marked as replaced that paused and have been resumed."""
    paused = _conversations(each for each in runs if _is_paused(each))
    if not paused:
        return runs
    sql = f"SELECT {_THREAD}, max(started_at) {_OF_THESE} GROUP BY {_THREAD}"
    latest = {tuple(row[:3]): row[3] for row in database.plain_rows(sql, {"conversations": paused})}
    return [
        each._replace(replaced=True)
        if _is_paused(each)
        and latest.get((each.chain, each.environment, each.conversation_id), 0) > each.started_at
        else each
        for each in runs
    ]


def newly_resumed(database: Database, written: Iterable[Facts]) -> list[TraceHour]:
    """Return the stored runs that still wait, though one of these has resumed them."""
    if not (conversations := _conversations(written)):
        return []
    rows = database.plain_rows(
        f"""
        SELECT trace_id, toStartOfHour(started_at) FROM (
            SELECT trace_id, started_at, outcome, source,
                max(started_at) OVER (PARTITION BY {_THREAD}) AS latest
            {_OF_THESE}
        )
        WHERE outcome = 'waiting' AND source != '{OWN_SOURCE}' AND started_at < latest
        """,
        {"conversations": conversations},
    )
    return [(trace_id, hour) for trace_id, hour in rows]


def _is_paused(run: Facts) -> bool:
    return run.source != OWN_SOURCE and run.attempts[-1].outcome == Outcome.WAITING


def _conversations(runs: Iterable[Facts]) -> list[str]:
    return list({each.conversation_id for each in runs if each.source != OWN_SOURCE} - {""})
