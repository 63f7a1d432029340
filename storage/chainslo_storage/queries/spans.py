"""The spans of one run."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from chainslo._judging.effects import unended_calls
from chainslo._judging.rules import Rules
from chainslo._judging.spans import Flag, PlacedSpan, start_order
from chainslo._judging.summary import summarise
from chainslo._judging.teams import root_mark
from chainslo._judging.tool_calls import accept_results
from chainslo._judging.vocabulary import NO_ENDING, Kind, Outcome, ToolFlaw
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database, Parameters
from chainslo_storage.queries.runs import RunRecord, StoredRun
from chainslo_storage.rollup.rates import stored_rates
from chainslo_storage.traces import (
    IN_TRACE_HOURS,
    ONE_TRACE,
    find_traces,
    read_traces,
    trace_hour_parameters,
)

# Captured content can be large. Each span of an answer gets an equal share of this.
_ATTRIBUTE_BYTES = 32_000_000


@dataclass(frozen=True)
class StoredSpan:
    span_id: str
    parent_id: str | None
    kind: str
    name: str
    step: str | None
    started_at: datetime
    duration_seconds: float
    outcome: str
    error_type: str | None
    error_code: str | None
    flaw: str | None
    """What is wrong with what it returned."""
    http_status: int | None
    provider: str | None
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost_usd: float
    unpriced: bool
    retry: bool
    replayed: bool
    fingerprint: str | None
    attributes: dict[str, Any] | None
    """None if they were too large to send with the whole run."""
    reason: str | None
    """What the attempt's `run.fail()` or `run.pause()` said."""


def run_spans(
    database: Database, stored_run: StoredRun, most: int, span_id: str | None = None
) -> tuple[list[StoredSpan], int]:
    """Return about `most` spans by start, and how many there are. An attempt has one heartbeat."""
    run, teams = stored_run.run, stored_run.teams
    trace_id, _, root = run.run_id.partition("-")
    traces = find_traces(database, ONE_TRACE, {"trace_id": trace_id})
    # What a sealed trace has now is a later run, to which the user gave the same id.
    traces = [trace for trace in traces if trace.sealed_before <= run.started_at.timestamp()]
    rows = [row for found in read_traces(database, traces) for row in found if row.team in teams]
    if not rows:
        return [], 0
    lookup = trace_hour_parameters(traces[0].live_hours())
    placed = summarise(rows, Rules(), stored_rates(database, lookup["days"])).spans
    accept_results(placed, _accepted_tools(database, lookup, placed))
    placed = [span for span in placed if span.kind != Kind.INTENT] + _unended(placed, run)
    placed.sort(key=lambda span: start_order(span.row))
    roots = {int(root or "0", 16) ^ mark for mark in (0, root_mark(teams))}
    firsts: dict[tuple[str, int], PlacedSpan] = {}
    for span in placed:
        row = span.row
        if span.root_id in roots and span_id in (None, _hex(row.span_id)):
            beat = span.kind == Kind.HEARTBEAT
            firsts.setdefault((span.kind, row.parent_id if beat else row.span_id), span)
    shown = _ends(list(firsts.values()), most)
    if not shown:
        return [], 0
    stored = database.plain_rows(
        "SELECT span_id, if(length(attributes) <= {share:UInt64}, attributes, NULL) FROM spans "
        f"WHERE {IN_TRACE_HOURS} AND attributes != '' AND span_id IN {{ids:Array(UInt64)}} "
        "AND team IN {teams:Array(String)}",
        {
            **lookup,
            "teams": teams,
            "share": _ATTRIBUTE_BYTES // len(shown),
            "ids": [s.row.span_id for s in shown],
        },
    )
    attributes = {of_span: text and json.loads(text) for of_span, text in stored}
    return [_shown(span, attributes.get(span.row.span_id, {})) for span in shown], len(firsts)


def _unended(spans: list[PlacedSpan], run: RunRecord) -> list[PlacedSpan]:
    outcome = Outcome.RUNNING if run.outcome == Outcome.RUNNING else Outcome.ABANDONED
    rows = (row._replace(outcome=outcome.value) for row in unended_calls(spans))
    return [PlacedSpan(row, row.kind, row.step, 0) for row in rows]


def _ends(spans: list[PlacedSpan], most: int) -> list[PlacedSpan]:
    """The start of a long run, and its end with the steps around it."""
    if len(spans) <= most:
        return spans
    parents = {span.row.span_id: span.row.parent_id for span in spans}
    kept = {span.row.span_id for span in spans[: most // 4]}
    for span in reversed(spans):
        each: int | None = span.row.span_id
        while each and each not in kept:
            kept.add(each)
            each = parents.get(each)
        if len(kept) >= most:
            break
    return [span for span in spans if span.row.span_id in kept or span.kind == Kind.HEARTBEAT]


def _accepted_tools(database: Database, lookup: Parameters, spans: list[PlacedSpan]) -> set[str]:
    """Those whose error results the rollup took as successes, by the chain's rules."""
    names = {s.row.span_id: s.row.name for s in spans if s.row.flaw == ToolFlaw.ERROR_RESULT}
    sql = f"SELECT arrayJoin(attempts.span_id) FROM span_places FINAL WHERE {IN_TRACE_HOURS}"
    rewritten = database.plain_rows(sql, lookup) if names else ()
    return {names[span_id] for (span_id,) in rewritten if span_id in names}


def _shown(span: PlacedSpan, attributes: dict[str, Any] | None) -> StoredSpan:
    # Where two spans describe one model call, only one has its tokens.
    row, is_call = span.row, span.kind == Kind.MODEL
    return StoredSpan(
        span_id=f"{row.span_id:016x}",
        parent_id=_hex(row.parent_id),
        kind=span.kind,
        name=span.step if span.kind == Kind.STEP else row.name,
        step=span.step or None,
        started_at=EPOCH + timedelta(microseconds=row.started_at // 1000),
        duration_seconds=row.duration_ns / 1e9,
        outcome=row.outcome,
        error_type=row.error_type or None,
        error_code=row.error_code or None,
        flaw=None if row.flaw in ("", NO_ENDING) else row.flaw,
        http_status=row.http_status or None,
        provider=row.provider or None,
        input_tokens=row.input_tokens * is_call,
        output_tokens=row.output_tokens * is_call,
        cached_tokens=row.cache_read_tokens * is_call,
        reasoning_tokens=row.reasoning_tokens * is_call,
        cost_usd=span.nanodollars / 1e9,
        unpriced=span.unpriced,
        retry=bool(row.flags & Flag.RETRY),
        replayed=bool(row.flags & Flag.REPLAYED),
        fingerprint=_hex(span.fingerprint),
        attributes=attributes,
        reason=json.loads(row.facts).get("reason") if row.facts and not is_call else None,
    )


def _hex(number: int) -> str | None:
    return f"{number:016x}" if number else None
