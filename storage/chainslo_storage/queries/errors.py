"""Bad runs, by where and why they stopped."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from operator import itemgetter

from chainslo._judging.vocabulary import Attribute
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import ERROR, Selection, read
from chainslo_storage.queries.sums import LAST_RUN_ID, LAST_START, add_up, count, distinct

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
    keys = {"chain": "chain", "step": "nullIf(stopped_at, '')", "error": ERROR}
    figures = {
        "error_types": distinct("if(error_type = '', [], [toString(error_type)])", 20),
        "runs": count(),
        "last_run_at": LAST_START,
        "last_run_id": LAST_RUN_ID,
    }
    rows = add_up(database, selection, keys, figures, where="verdict = 'bad'")
    found = (Stop(**row) for row in rows)
    return sorted(found, key=lambda e: (-e.runs, e.chain, e.step is None, e.step or "", e.error))


def endings(database: Database, selection: Selection) -> list[EndingTotals]:
    """Return each chain's quiet endings, commonest first."""
    keys = {"chain": "chain", "ending": "ending"}
    figures = {"runs": count(), "counted": count("error_type = ending")}
    rows = add_up(database, selection, keys, figures, where="ending != ''")
    return sorted((EndingTotals(**row) for row in rows), key=lambda e: (e.chain, -e.runs, e.ending))


def messages(database: Database, selection: Selection) -> Counter[tuple[str, str, str]]:
    """Count the latest bad runs by chain, error and captured message, without ids and numbers."""
    columns = {"trace": "hex(trace_id)", "chain": "chain", "error": ERROR, "teams": "teams"}
    tail = f"ORDER BY started_at DESC LIMIT {_RUNS_FOR_MESSAGES}"
    where = "verdict = 'bad' AND error_type != '' AND root_id = 0"
    days = add_up(
        database, selection, {"day": "toStartOfDay(started_at)"}, {"runs": count()}, where=where
    )
    lacking = _RUNS_FOR_MESSAGES
    for each in sorted(days, key=itemgetter("day"), reverse=True):
        if (lacking := lacking - each["runs"]) <= 0:
            selection = replace(selection, since=max(selection.since, each["day"]))
            break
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
            AND concat(hex(trace_id), team) IN {{senders:Array(String)}}
        GROUP BY trace_id
        """,
        {
            "traces": list(runs),
            "senders": [trace + team for trace in runs for team in runs[trace]["teams"] or [""]],
        },
    )
    return Counter((runs[trace]["chain"], runs[trace]["error"], text) for trace, text in found)
