"""Bad runs, by where and why they stopped."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from chainslo._judging.vocabulary import Attribute
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import ERROR, Selection, read

_RUNS_FOR_MESSAGES = 1000
# A word that holds a digit is an id or a number, and so is what follows a prefix such as `req_`.
_MESSAGE = rf"""replaceRegexpAll(
    leftUTF8(JSONExtractString(attributes, '{Attribute.ERROR_MESSAGE}'), 300),
    '[\\w-]*\\d([\\w-]|[.,:]\\d)*|\\b[a-z]{{2,8}}_[a-z]*[A-Z]\\w{{8,}}', '#'
)"""


@dataclass(frozen=True)
class EndingTotals:
    chain: str
    ending: str
    runs: int
    counted: int
    """The runs that it turned bad."""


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


def endings(database: Database, selection: Selection) -> list[EndingTotals]:
    """Return each chain's quiet endings, commonest first."""
    columns = {
        "chain": "chain",
        "ending": "ending",
        "runs": "count()",
        "counted": "countIf(error_type = ending)",
    }
    tail = "GROUP BY chain, ending ORDER BY chain, _runs DESC, ending"
    rows = read(database, selection, columns, where="ending != ''", tail=tail)
    return [EndingTotals(**row) for row in rows]


def messages(database: Database, selection: Selection) -> Counter[tuple[str, str, str]]:
    """Count the latest bad runs by chain, error and captured message, without ids and numbers."""
    columns = {"trace": "hex(trace_id)", "chain": "chain", "error": ERROR}
    tail = f"ORDER BY started_at DESC LIMIT {_RUNS_FOR_MESSAGES}"
    where = "verdict = 'bad' AND error_type != '' AND root_id = 0"
    runs = {row["trace"]: row for row in read(database, selection, columns, where=where, tail=tail)}
    if not runs:
        return Counter()
    found = database.plain_rows(
        f"""
        SELECT hex(trace_id), argMax({_MESSAGE}, toUnixTimestamp64Nano(started_at) + duration_ns)
        FROM spans
        PREWHERE error_type != '' AND (toStartOfHour(started_at), trace_id) IN (
            SELECT hour, trace_id FROM trace_hours WHERE trace_id IN (
                SELECT toFixedString(unhex(arrayJoin({{traces:Array(String)}})), 16)
            )
        )
        WHERE JSONHas(attributes, '{Attribute.ERROR_MESSAGE}')
        GROUP BY trace_id
        """,
        {"traces": list(runs)},
    )
    return Counter((runs[trace]["chain"], runs[trace]["error"], text) for trace, text in found)
