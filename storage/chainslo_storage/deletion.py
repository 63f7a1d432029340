"""Removes chosen runs, with their spans and feedback, from disk.

A deletion is written down before it begins, and stays so until the rollup has done it once more.
So a crash leaves none half done, and a pass in another process cannot bring a run back.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import uuid4

from chainslo._judging.facts import Facts
from chainslo._judging.rules import Rules
from chainslo._judging.summary import summarise
from chainslo_storage.clock import microseconds
from chainslo_storage.database import Database, Parameters
from chainslo_storage.mutations import delete_keys
from chainslo_storage.native import STAMP
from chainslo_storage.rollup import queue
from chainslo_storage.rollup.lag import DELETED_UNTIL
from chainslo_storage.rollup.shares import ALL_SHARES
from chainslo_storage.state import write_state
from chainslo_storage.traces import read_traces

Labels = Sequence[tuple[str, str]]

_STORED_MATCH = """trace_id IN (
    SELECT trace_id FROM current_runs
    WHERE (empty({ids:Array(String)})
        OR run_id IN {ids:Array(String)} OR user_run_id IN {ids:Array(String)})
    AND hasAll(arrayZip(mapKeys(labels), mapValues(labels)), {labels:Array(Tuple(String, String))})
)"""
_PENDING_MATCH = "trace_id IN (SELECT toFixedString(unhex(arrayJoin({pending:Array(String)})), 16))"
_RECORD = "deletions WHERE id = {id:UUID}"
_DOOMED = f"(toStartOfHour(started_at), trace_id) IN (SELECT hour, trace_id FROM {_RECORD})"


def delete_runs(
    database: Database, run_ids: Sequence[str], labels: Labels, now: datetime, *, dry_run: bool
) -> int:
    """Delete each trace with a run that has one of the ids and all of the labels.

    An id is chainslo's or the user's own. Returns the number of runs in those traces.
    """
    if not run_ids and not labels:
        raise ValueError("Name a run or a label.")
    with queue.ONE_WRITER:
        # The queue first: a trace that leaves it meanwhile is then among the runs.
        pending = _pending_matches(database, set(run_ids), labels)
        chosen = {"ids": list(run_ids), "labels": list(labels), "pending": list(pending)}
        count: int = sum(pending.values()) + database.value(
            f"SELECT count() FROM current_runs WHERE {_STORED_MATCH} AND NOT {_PENDING_MATCH}",
            chosen,
        )
        if count and not dry_run:
            latest = database.value("SELECT max(received_at) FROM batches")
            record = {"id": uuid4(), "received_until": max(now, latest)}
            database.execute(
                "INSERT INTO deletions (id, received_until, hour, trace_id) "
                "SELECT DISTINCT {id:UUID}, {received_until:DateTime64(6, 'UTC')}, hour, trace_id "
                f"FROM trace_hours WHERE {_STORED_MATCH} OR {_PENDING_MATCH}",
                chosen | record,
            )
            write_state(database, DELETED_UNTIL, str(microseconds(record["received_until"])))
            # This is what calls each job to it.
            types = {"id": "UUID", "received_at": STAMP, "requeued": "Bool"}
            database.insert("batches", types, [(record["id"], now, True)])
            _erase(database, record)
        if run_ids and not (labels or dry_run):
            _erase_sent_feedback(database, "user_run_id IN {ids:Array(String)}", chosen)
    return count


def finish_deletions(database: Database, now: datetime, shares: int = ALL_SHARES) -> None:
    """For the rollup, while it holds `ONE_WRITER`."""
    for record in database.rows("SELECT DISTINCT id, received_until FROM deletions"):
        # Asked first: another job may yet write a run back, until it has been here itself.
        is_last = not queue.awaits_others(database, record["id"], shares)
        if not (traces := _erase(database, record)) or not is_last:
            continue
        # Spans that came later make a run of their own.
        queue.requeue_spans(
            database,
            "(toStartOfHour(started_at), trace_id) IN (SELECT hour, trace_id FROM trace_hours "
            f"WHERE trace_id IN (SELECT trace_id FROM {_RECORD}))",
            record,
            now,
        )
        delete_keys(database, "trace_hours", "trace_id", traces.ids, traces.within("hour"))
        database.execute("ALTER TABLE deletions DROP PARTITION {id:String}", record)


class _Doomed(NamedTuple):
    ids: list[bytes]
    first_hour: int
    last_hour: int

    def within(self, column: str) -> str:
        first, last = (f"toDateTime({hour:d}, 'UTC')" for hour in self[1:])
        return f"toStartOfHour({column}) BETWEEN {first} AND {last}"


def _erase(database: Database, record: dict[str, Any]) -> _Doomed | None:
    sql = f"SELECT groupUniqArray(trace_id), min(hour), max(hour) FROM {_RECORD}"
    if not (traces := _Doomed(*database.plain_rows(sql, record)[0])).ids:
        return None
    its_runs = f"FROM runs WHERE {_DOOMED}"
    # This includes what has yet to be matched. What another run has of it is a copy, and stays.
    _erase_sent_feedback(
        database,
        f"id IN (SELECT id FROM run_feedback WHERE trace_id IN (SELECT trace_id FROM {_RECORD})) "
        f"OR left(run_id, 32) IN (SELECT lower(hex(trace_id)) FROM {_RECORD}) "
        f"OR user_run_id != '' AND user_run_id IN (SELECT user_run_id {its_runs}) "
        f"OR conversation_id != '' AND conversation_id IN (SELECT conversation_id {its_runs})",
        record,
    )
    then = traces.within("started_at")
    delete_keys(database, "run_feedback", "trace_id", traces.ids)
    delete_keys(database, "runs", "trace_id", traces.ids, then)
    delete_keys(database, "span_places", "trace_id", traces.ids, then)
    until = f"{then} AND received_at <= {{received_until:{STAMP}}}"
    delete_keys(database, "spans", "trace_id", traces.ids, until, record)
    return traces


def _erase_sent_feedback(database: Database, where: str, parameters: Parameters) -> None:
    found = database.plain_rows(f"SELECT DISTINCT id FROM sent_feedback WHERE {where}", parameters)
    delete_keys(database, "sent_feedback", "id", [its_id for (its_id,) in found])


def _pending_matches(database: Database, run_ids: set[str], labels: Labels) -> dict[str, int]:
    """Count the runs of each matching trace that was acknowledged and is not yet rolled up."""

    def matches(run: Facts) -> bool:
        named = not run_ids or not run_ids.isdisjoint((run.run_id, run.user_run_id))
        return named and all(run.labels.get(key) == value for key, value in labels)

    found: dict[str, int] = {}
    if batches := queue.pending_batches(database):
        queue.index_traces(database, batches)
        for rows in read_traces(database, queue.traces_of(database, batches)):
            runs = summarise(rows, Rules(), lambda provider, model, day: ()).runs
            if any(map(matches, runs)):
                found[rows[0].trace_id.hex()] = len(runs)
    return found
