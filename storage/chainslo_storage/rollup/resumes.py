"""Other producers' pauses. All that shows a resume is a later run in the same conversation."""

from collections.abc import Iterable

from chainslo._judging.facts import Facts
from chainslo._judging.spans import OWN_SOURCE
from chainslo._judging.vocabulary import Outcome
from chainslo_storage.database import Database
from chainslo_storage.rollup.tables import IS_OPEN
from chainslo_storage.traces import TraceHour

_OF_THESE = "conversation_id IN {conversations:Array(String)}"
# The index on conversations rules out little history once there are many to look for.
_SINCE_PAUSE = (
    f"FROM current_runs WHERE {_OF_THESE} "
    "AND started_at >= fromUnixTimestamp64Micro({since:Int64}, 'UTC')"
)
_WAITS = f"outcome = 'waiting' AND source != '{OWN_SOURCE}'"
_THREAD = "chain, environment, conversation_id"


def with_resumes(database: Database, runs: list[Facts]) -> list[Facts]:
    """Return the runs, with those marked as replaced that paused and have been resumed."""
    paused = [each for each in runs if _is_paused(each)]
    if not (conversations := _conversations(paused)):
        return runs
    rows = database.plain_rows(
        f"SELECT {_THREAD}, max(started_at) {_SINCE_PAUSE} GROUP BY {_THREAD}",
        {"conversations": conversations, "since": min(each.started_at for each in paused)},
    )
    latest = {tuple(row[:3]): row[3] for row in rows}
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
    # An outdated row does no harm here.
    pauses = dict(
        database.plain_rows(
            "SELECT conversation_id, min(started_at) FROM runs "
            f"WHERE {IS_OPEN} AND {_WAITS} AND {_OF_THESE} "
            "GROUP BY conversation_id",
            {"conversations": conversations},
        )
    )
    if not pauses:
        return []
    rows = database.plain_rows(
        f"""
        SELECT trace_id, toStartOfHour(started_at) FROM (
            SELECT trace_id, started_at, outcome, source,
                max(started_at) OVER (PARTITION BY {_THREAD}) AS latest
            {_SINCE_PAUSE}
        )
        WHERE {_WAITS} AND started_at < latest
        """,
        {"conversations": list(pauses), "since": min(pauses.values())},
    )
    return [(trace_id, hour) for trace_id, hour in rows]


def _is_paused(run: Facts) -> bool:
    return run.source != OWN_SOURCE and run.attempts[-1].outcome == Outcome.WAITING


def _conversations(runs: Iterable[Facts]) -> list[str]:
    return list({each.conversation_id for each in runs if each.source != OWN_SOURCE} - {""})
