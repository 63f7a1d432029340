"""Bad runs, by where and why they stopped."""

from dataclasses import dataclass
from datetime import datetime

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import ERROR, Selection, read


@dataclass(frozen=True)
class Stop:
    chain: str
    step: str | None
    error: str
    """`rate_limit`, `timeout`, another error's type, or the outcome if nothing was raised."""
    error_types: list[str]
    runs: int
    last_run_at: datetime
    last_run_id: str


def stops(database: Database, selection: Selection) -> list[Stop]:
    """Return the commonest first."""
    columns = {
        "chain": "chain",
        "step": "nullIf(stopped_at, '')",
        "error": ERROR,
        "error_types": "arraySort(groupUniqArrayIf(20)(toString(error_type), error_type != ''))",
        "runs": "count()",
        "last_run_at": "max(started_at)",
        "last_run_id": "argMax(run_id, started_at)",
    }
    tail = "GROUP BY chain, _step, _error ORDER BY _runs DESC, chain, _step, _error"
    rows = read(database, selection, columns, where="verdict = 'bad'", tail=tail)
    return [Stop(**row) for row in rows]
