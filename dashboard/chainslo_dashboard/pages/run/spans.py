"""A run's waterfall, beside the span that is selected in it."""

from collections.abc import Iterator
from typing import Any

from chainslo._judging.vocabulary import STEP_SEPARATOR, Kind
from chainslo_analysis import reports
from chainslo_analysis.runs.waterfall import Row, Waterfall, span_name, waterfall
from chainslo_analysis.text import wording
from chainslo_dashboard import grids, parts, tables
from chainslo_dashboard.outcomes import outcome
from chainslo_dashboard.pages.run import inspector
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_ROWS_UNSCROLLED = 20
_ROWS_ABOVE = 6
_STEPS = (
    Column("Step", "whole"),
    Column("Outcome"),
    Column("Executions", "number"),
    Column("Duration", "number"),
    Column("Cost", "number"),
)


def cards(visit: Visit, detail: reports.RunDetail) -> Node:
    if not detail.spans:
        return _steps_alone(detail)
    drawn = waterfall(detail, visit.address.all("flip"))
    wanted = visit.address.get("span")
    selected = next((span for span in detail.spans if span.span_id == wanted), drawn.cause)
    rows = list(_rows(detail, drawn, selected, visit.narrow))
    place = next((index for index, row in enumerate(rows) if row.get("selected")), 0)
    grid = grids.grid(
        f"spans-{detail.run.run_id}-{visit.narrow}",
        _columns(visit.narrow),
        rows,
        34,
        scroll_to=max(place - _ROWS_ABOVE, 0) if len(rows) > _ROWS_UNSCROLLED else None,
    )
    about = wording.counted(len(detail.spans), "span") + "."
    if len(detail.attempts) > 1:
        about += " Pauses take no room on the time line."
    if detail.spans_expired:
        about += " Some spans are past retention."
    return parts.columns(
        "spans",
        parts.card("waterfall", "Steps and calls", grid, about=about),
        selected and inspector.card(visit, detail.run, selected),
        look="inspected",
    )


def _columns(narrow: bool) -> list[dict[str, Any]]:
    # These two draw from the whole row, so a change in any of it must redraw them.
    whole = {"valueGetter": {"function": "params.data"}}
    name = grids.column("name", "Name", 170, 5, cellRenderer="SpanName", **whole)
    if narrow:
        return [name, grids.number("duration", "Time", 72)]
    return [
        name,
        grids.column("bar", "Time line", 90, 3, cellRenderer="SpanBar", **whole),
        grids.number("duration", "Time", 80),
        grids.number("tokens", "Tokens", 92),
        grids.number("cost", "Cost", 104),
    ]


def _rows(
    detail: reports.RunDetail, drawn: Waterfall, selected: reports.TreeSpan | None, narrow: bool
) -> Iterator[dict[str, Any]]:
    attempts = {attempt.started_at: attempt for attempt in detail.attempts}
    pause = None
    for row in drawn.rows:
        shown = _row(row, narrow) | {
            "selected": row.span is not None and row.span is selected,
            "stop": row.span is not None and row.span is drawn.stop,
        }
        if row.span and row.span.kind == Kind.ATTEMPT:
            if pause:
                yield pause
            attempt = attempts.get(row.span.started_at)
            shown["name"] = f"Attempt {attempt.number}" if attempt else "Attempt"
            pause = _pause(attempt) if attempt else None
        yield shown


def _pause(attempt: reports.RunAttempt) -> dict[str, Any]:
    what = "Paused for" if attempt.outcome == "waiting" else "Taken up again after"
    name = f"{what} {wording.duration(attempt.gap_seconds)}"
    return {
        "key": f"pause-{attempt.number}",
        "kind": "pause",
        "name": name,
        "depth": 0,
        "open": None,
    }


def _row(row: Row, narrow: bool) -> dict[str, Any]:
    priced = row.cost_usd or row.unpriced_calls
    shown = {
        "key": row.key,
        "depth": row.depth,
        "open": row.open,
        "start": round(row.start, 5),
        "width": round(row.width, 5),
        "duration": wording.duration(row.seconds),
        "tokens": f"{row.tokens:,}" if row.tokens else "",
        "cost": wording.dollars(row.cost_usd, row.unpriced_calls) if priced else "",
        "remark": wording.counted(row.errors, "error") if row.errors and not row.open else None,
    }
    if fold := row.fold:
        repeats = f"{fold.times:,} {wording.TIMES} {' → '.join(fold.block)}"
        return shown | {"kind": "fold", "name": repeats if fold.block else f"{fold.times:,} more"}
    assert row.span
    span, name = row.span, span_name(row.span)
    if span.kind == Kind.STEP and row.depth > 1:
        name = name.rpartition(STEP_SEPARATOR)[2]
    call = span.kind in (Kind.MODEL, Kind.TOOL, Kind.APPROVAL)
    tag = "retry" if span.retry else "cached" if span.replayed else span.kind if call else None
    ended = span.error_type or (span.outcome if span.outcome != "completed" else shown["remark"])
    if span.outcome == "abandoned":
        ended = "never ended"
    return shown | {
        "kind": span.kind,
        "name": name,
        "tag": tag,
        "outcome": span.outcome,
        "remark": None if narrow and span.outcome != "completed" else ended,
    }


def _steps_alone(detail: reports.RunDetail) -> Node:
    rows = [
        [
            parts.name(step.name),
            outcome(step.outcome),
            f"{step.executions:,}",
            wording.duration(step.seconds),
            wording.dollars(step.cost_usd),
        ]
        for step in detail.steps
    ]
    content = tables.table(_STEPS, rows, "stacks") if rows else parts.empty("It recorded no steps")
    about = "Its spans are past retention, so only each step's totals remain."
    return parts.card("step-totals", "Steps", content, about=about)
