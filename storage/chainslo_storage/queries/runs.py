"""Runs one by one: pages of them, and one by its id."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from chainslo._judging.vocabulary import RUN_ID
from chainslo_storage.database import Database, Row
from chainslo_storage.queries.selection import ERROR, LONGEST_ID, Selection, read
from chainslo_storage.traces import ONE_TRACE

Sort = Literal["newest", "oldest", "cost", "duration"]

# Each order is by a whole number, falling, so that a cursor can hold it exactly.
_RANKS: dict[Sort, str] = {
    "newest": "toUnixTimestamp64Micro(started_at)",
    "oldest": "-toUnixTimestamp64Micro(started_at)",
    "cost": "toInt64(round(cost_usd * 1e9))",
    "duration": "toInt64(round(active_seconds * 1e6))",
}
_RUNS_PER_READ = 5_000


class GivenFeedback(TypedDict):
    name: str
    passed: bool | None
    score: float | None
    by: str | None
    note: str | None
    step: str | None
    given_at: datetime


class GivenApproval(TypedDict):
    tool: str
    digest: str
    approved: bool
    by: str | None
    reason: str | None
    asked_at: datetime | None
    decided_at: datetime
    waited_seconds: float | None


@dataclass(frozen=True)
class RunRecord:
    """New fields go last, since scripts read an export's columns by position."""

    run_id: str
    chain: str
    started_at: datetime
    ended_at: datetime | None
    outcome: str
    verdict: str
    attempts: int
    stopped_at: str | None
    open_step: str | None
    error: str | None
    error_type: str | None
    error_location: str | None
    http_status: int | None
    cap: str | None
    reason: str | None
    abandoned_by: str | None
    duration_seconds: float
    waited_seconds: float
    model_calls: int
    model_errors: int
    tool_calls: int
    tool_errors: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost_usd: float
    unpriced_calls: int
    runaway: bool
    runaway_reason: str | None
    loop_block: list[str]
    loop_count: int
    loop_started_at: datetime | None
    loop_cost_usd: float
    repeated_effects: list[str]
    user_run_id: str | None
    conversation_id: str | None
    service: str | None
    version: str | None
    environment: str | None
    host: str | None
    framework: str | None
    source: str
    labels: dict[str, str]
    stopped_tool: str | None
    ending: str | None
    error_code: str | None
    loop_ended_at: datetime | None
    feedback: list[GivenFeedback]
    other_ids: dict[str, str]
    """By tool, the id under which that knows the latest attempt."""
    waiting_since: datetime | None
    replaced: bool
    """New input came while it waited."""
    approvals: list[GivenApproval]
    approval_bypasses: list[str]


RUN_COLUMNS = {
    each.name: f"nullIf(toString({each.name}), '')" if each.type == str | None else each.name
    for each in fields(RunRecord)
} | {
    "ended_at": "if(outcome IN ('running', 'waiting'), NULL, ended_at)",
    "attempts": "length(attempts)",
    "error": f"nullIf({ERROR}, '')",
    "http_status": "nullIf(http_status, 0)",
    "duration_seconds": "active_seconds",
    "runaway": "toBool(toString(runaway) != '')",
    "runaway_reason": "nullIf(toString(runaway), '')",
    "loop_started_at": "if(loop_count = 0, NULL, loop_started_at)",
    "loop_ended_at": "if(toUInt64(loop_ended_at) = 0, NULL, loop_ended_at)",
    "waiting_since": "if(outcome = 'waiting', attempts.ended_at[-1], NULL)",
    "other_ids": "mapFromArrays(arrayDistinct(CAST(other_ids.tool, 'Array(String)')), arrayMap("
    "tool -> arrayLast(each -> each.tool = tool, other_ids).id, arrayDistinct(other_ids.tool)))",
    "feedback": """CAST(
        arrayMap(each -> (
            each.name, each.passed, each.score, nullIf(each.given_by, ''), nullIf(each.note, ''),
            nullIf(each.step, ''), each.given_at
        ), feedback)
        AS Array(Tuple(
            name String, passed Nullable(Bool), score Nullable(Float64), `by` Nullable(String),
            note Nullable(String), step Nullable(String), given_at DateTime64(6, 'UTC')
        ))
    )""",
    "approvals": """CAST(
        arrayMap(each -> (
            each.tool, each.digest, each.approved, nullIf(each.given_by, ''),
            nullIf(each.reason, ''), if(toUInt64(each.asked_at) = 0, NULL, each.asked_at),
            each.decided_at, if(
                toUInt64(each.asked_at) = 0, NULL,
                dateDiff('microsecond', each.asked_at, each.decided_at) / 1e6
            )
        ), approvals)
        AS Array(Tuple(
            tool String, digest String, approved Bool, `by` Nullable(String),
            reason Nullable(String), asked_at Nullable(DateTime64(6, 'UTC')),
            decided_at DateTime64(6, 'UTC'), waited_seconds Nullable(Float64)
        ))
    )""",
}


@dataclass(frozen=True)
class StoredAttempt:
    started_at: datetime
    ended_at: datetime
    outcome: str
    stopped_at: str | None
    error_type: str | None


@dataclass(frozen=True)
class RunStep:
    name: str
    outcome: str
    executions: int
    failures: int
    retries: int
    start_offset: float
    end_offset: float
    seconds: float
    cost_usd: float


@dataclass(frozen=True)
class StoredRun:
    run: RunRecord
    attempts: list[StoredAttempt]
    steps: list[RunStep]
    span_count: int
    teams: list[str]


@dataclass(frozen=True)
class RunawayTotals:
    runs: int
    running: int
    loop_cost_usd: float


class Position(NamedTuple):
    """A run's place in one order."""

    rank: int
    run_id: str


def list_runs(
    database: Database,
    selection: Selection,
    sort: Sort,
    limit: int,
    *,
    after: Position | None = None,
    offset: int = 0,
) -> list[tuple[Position, RunRecord]]:
    rows = read(
        database,
        selection,
        {"rank": _RANKS[sort], **RUN_COLUMNS},
        where="(_rank, run_id) < ({rank:Int64}, {run_id:String})" if after else "true",
        tail="ORDER BY _rank DESC, run_id DESC LIMIT {limit:UInt32} OFFSET {offset:UInt64}",
        parameters={"limit": limit, "offset": offset, **(after._asdict() if after else {})},
    )
    return [(Position(row.pop("rank"), row["run_id"]), RunRecord(**row)) for row in rows]


def count_runs(database: Database, selection: Selection) -> int:
    return int(read(database, selection, {"runs": "count()"})[0]["runs"])


def runaway_totals(database: Database, selection: Selection) -> RunawayTotals:
    columns = {
        "runs": "count()",
        "running": "countIf(outcome = 'running' AND toUInt64(loop_ended_at) = 0)",
        "loop_cost_usd": "round(sumIf(loop_cost_usd, loop_count > 0), 9)",
    }
    return RunawayTotals(**read(database, selection, columns, where="runaway != ''")[0])


def all_runs(
    database: Database, selection: Selection, sort: Sort = "oldest"
) -> Iterator[list[RunRecord]]:
    """Yield every run, in lists of bounded size. No connection is held between."""
    for stretch in _stretches(database, selection) if sort == "oldest" else [selection]:
        after = None
        while page := list_runs(database, stretch, sort, _RUNS_PER_READ, after=after):
            yield [run for _, run in page]
            if len(page) < _RUNS_PER_READ:
                break
            after, last = page[-1]
            stretch = replace(stretch, since=last.started_at) if sort == "oldest" else stretch


def find_runs(database: Database, selection: Selection, run_id: str, most: int) -> list[StoredRun]:
    """Return the run with this id, or else those that the user gave it, newest first."""
    columns = RUN_COLUMNS | {"attempt_list": "attempts", "steps": "steps", "span_count": "spans"}
    columns["teams"] = "teams"
    lookups = [
        ("user_run_id = {id:String}", {"id": run_id[:LONGEST_ID]}),
        ("has(other_ids.id, lower({id:String}))", {"id": run_id}),
    ]
    if own := RUN_ID.fullmatch(run_id.lower()):
        by_trace = (
            "run_id = {id:String} AND (toStartOfHour(started_at), trace_id) IN "
            f"(SELECT hour, trace_id FROM trace_hours WHERE {ONE_TRACE})"
        )
        lookups.insert(0, (by_trace, {"id": own[0], "trace_id": own[1]}))
    for where, parameters in lookups:
        tail = f"ORDER BY started_at DESC LIMIT {most:d}"
        if rows := read(
            database, selection, columns, where=where, tail=tail, parameters=parameters
        ):
            return [
                StoredRun(
                    attempts=[_attempt(attempt) for attempt in row.pop("attempt_list")],
                    steps=[RunStep(**step) for step in row.pop("steps")],
                    span_count=row.pop("span_count"),
                    teams=row.pop("teams") or [""],
                    run=RunRecord(**row),
                )
                for row in rows
            ]
    return []


def _stretches(database: Database, selection: Selection) -> Iterator[Selection]:
    """Cut the time range into pieces of about one read each, so that none is read many times."""
    columns = {"hour": "toStartOfHour(started_at)", "runs": "count()"}
    hours = read(database, selection, columns, tail="GROUP BY _hour ORDER BY _hour")
    since, gathered = selection.since, 0
    for hour in hours:
        if gathered and gathered + hour["runs"] >= _RUNS_PER_READ:
            yield replace(selection, since=since, until=hour["hour"])
            since, gathered = hour["hour"], 0
        gathered += hour["runs"]
    if hours:
        end = hours[-1]["hour"] + timedelta(hours=1)
        yield replace(selection, since=since, until=min(end, selection.until or end))


def _attempt(stored: Row) -> StoredAttempt:
    fields: Row = {key: value or None for key, value in stored.items()}
    return StoredAttempt(**fields)
