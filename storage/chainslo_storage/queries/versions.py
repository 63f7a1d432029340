"""The order in which versions came out, whenever that was."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import GroupKey

# A long-lived version is judged by how it last ran.
_LAST_DAYS = timedelta(days=28)


class VersionHistory(NamedTuple):
    key: GroupKey
    decided: int
    """Its good and bad runs, up to 21."""
    first_run_at: datetime
    last_run_at: datetime


def version_history(database: Database, selection: Selection) -> list[VersionHistory]:
    """Of the selection, only its chain and environment count."""
    only = {name: getattr(selection, name) for name in ("chain", "environment")}
    terms = [f"{name} = {{{name}:String}}" for name, value in only.items() if value is not None]
    rows = database.rows(
        "SELECT chain, environment, version, uniqUpToIfMerge(20)(decided) AS counted, "
        "min(first_run_at) AS first, max(last_run_at) AS last FROM versions "
        f"WHERE {' AND '.join(terms) or 'true'} "
        "GROUP BY chain, environment, version ORDER BY first, version",
        {name: value for name, value in only.items() if value is not None},
    )
    values = (list(row.values()) for row in rows)
    return [VersionHistory(GroupKey(*each[:3]), *each[3:]) for each in values]


def when_they_ran(selection: Selection, versions: Iterable[VersionHistory]) -> Selection:
    """The same filters for every version, over the last four weeks of these."""
    spans = [(max(e.first_run_at, e.last_run_at - _LAST_DAYS), e.last_run_at) for e in versions]
    since, last = min(start for start, _ in spans), max(end for _, end in spans)
    return replace(selection, since=since, until=last + timedelta(seconds=1), version=None)
