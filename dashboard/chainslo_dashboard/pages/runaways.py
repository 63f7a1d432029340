"""Runs that are looping now, and those that did lately."""

from collections.abc import Sequence
from dataclasses import replace

from dash import html

from chainslo_analysis import reports
from chainslo_analysis.questions.periods import ALL_TIME
from chainslo_analysis.text import wording
from chainslo_dashboard import announcements, controls, parts, tables, times
from chainslo_dashboard.address import run_address
from chainslo_dashboard.outcomes import outcome
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Page, Visit
from chainslo_storage.clock import EPOCH

_LISTED = 50
_COLUMNS = (
    Column("Run", "whole"),
    Column("Repeating block", "whole block"),
    Column("Outcome"),
    Column("Calls", "number"),
    Column("Duration", "number extra"),
    Column("In the loop", "number extra", "Money spent since the loop began"),
    Column("Cost", "number"),
)


def page(visit: Visit) -> Page:
    selection = visit.selection()
    found = reports.runaways(visit.database, selection, _LISTED)
    # What is looping now matters whatever time range is chosen.
    going = replace(selection, since=EPOCH, until=None, outcomes=("running",))
    now = reports.runaways(visit.database, going, _LISTED)
    lately = [run for run in found.runs if run.outcome != "running" or run.loop_ended_at]
    looping = [run for run in now.runs if not run.loop_ended_at]
    every = visit.runs(runaway="true")
    unpriced = max((run.unpriced_calls for run in found.runs), default=0)
    totals = parts.tiles(
        "totals",
        parts.tile(
            "Looping now",
            f"{now.running:,}",
            "still running",
            every.set(outcome="running", since=ALL_TIME, until=None),
        ),
        parts.tile("Runaways", f"{found.total:,}", controls.range_text(visit), every),
        parts.tile(
            "Spent in loops",
            wording.dollars(found.loop_cost_usd, unpriced),
            "after the loops began",
            every.set(sort="cost"),
        ),
    )
    advice = ["To stop a loop in the agent, give it a ", html.Code("Budget(max_repeats=…)")]
    more = html.Footer(parts.link(f"All {found.total:,} runaways", every))
    title = f"{wording.counted(now.running, 'run')} looping now"
    flagged = reports.Selection(since=selection.since, until=selection.until, runaway=True)
    return Page(
        "Runaways",
        parts.heading(
            html.Span(title, className="headline bad")
            if now.running
            else html.Span("No run is looping now", className="headline good"),
            "A runaway repeats the same calls back to back, or passes a limit on calls or cost.",
        ),
        [
            announcements.notices(visit, selection),
            totals,
            looping and parts.card("looping", "Looping now", _table(visit, looping), about=advice),
            parts.card(
                "lately",
                "Lately",
                _table(visit, lately) if lately else parts.empty("None in this time range"),
                more if found.total > len(found.runs) else None,
            ),
        ],
        lambda: controls.chain_bar(visit, flagged),
        10,
    )


def block(run: reports.RunRecord) -> Node:
    """What made a run a runaway."""
    if not run.loop_count:
        return parts.quiet(f"Passed runaway_over on {run.runaway_reason}")
    calls = [html.Code(parts.name(call)) for call in run.loop_block]
    return html.Div([html.Strong(f"{run.loop_count:,} {wording.TIMES}"), *calls], className="loop")


def _table(visit: Visit, runs: Sequence[reports.RunRecord]) -> Node:
    return tables.table(_COLUMNS, [_row(visit, run) for run in runs], "stacks runaways")


def _row(visit: Visit, run: reports.RunRecord) -> list[Node]:
    started = times.minute(visit.calendar, run.started_at)
    step = (
        None if run.loop_ended_at and run.outcome == "running" else run.open_step or run.stopped_at
    )
    return [
        [
            parts.link(parts.name(run.chain), run_address(run.run_id), "title"),
            parts.note(
                parts.name(" · ".join(filter(None, (started, run.host, run.conversation_id))))
            ),
        ],
        [block(run), step and parts.note(parts.name(f"in {step}"))],
        outcome(run.outcome),
        [f"{run.model_calls:,} model", parts.note(f"{run.tool_calls:,} tool")],
        wording.duration(run.duration_seconds),
        wording.dollars(run.loop_cost_usd if run.loop_count else None, run.unpriced_calls),
        wording.dollars(run.cost_usd, run.unpriced_calls),
    ]
