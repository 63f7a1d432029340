"""Removes chosen runs and their spans from disk."""

import secrets
from collections.abc import Sequence

from chainslo_storage.database import Database
from chainslo_storage.rollup.work import IN_WORK, WORK, work_parameters


def delete_runs(
    database: Database, run_ids: Sequence[str], labels: Sequence[tuple[str, str]], *, dry_run: bool
) -> int:
    """Delete each trace with a run that has one of the ids and all of the labels.

    An id is chainslo's or the user's own. Returns the number of runs in those traces.
    """
    if not run_ids and not labels:
        raise ValueError("Name a run or a label.")
    revision = secrets.randbits(64)
    database.execute(
        """
        INSERT INTO rollup_work (revision, hour, trace_id)
        SELECT DISTINCT {revision:UInt64}, hour, trace_id FROM trace_hours WHERE trace_id IN (
            SELECT trace_id FROM current_runs
            WHERE (empty({ids:Array(String)}) OR hasAny({ids:Array(String)}, [run_id, user_run_id]))
            AND hasAll(
                arrayZip(mapKeys(labels), mapValues(labels)), {labels:Array(Tuple(String, String))}
            )
        )
        """,
        {"revision": revision, "ids": list(run_ids), "labels": list(labels)},
    )
    work = work_parameters(database, revision)
    count: int = database.value(f"SELECT count() FROM current_runs WHERE {IN_WORK}", work)
    if not dry_run:
        # Runs go after their spans, so that a deletion that was cut short can be asked for again.
        database.delete("spans", IN_WORK, work)
        database.delete("runs", IN_WORK, work)
        database.delete("trace_hours", f"trace_id IN (SELECT trace_id FROM {WORK})", work)
    return count
