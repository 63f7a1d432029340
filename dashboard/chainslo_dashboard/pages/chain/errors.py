"""Why a chain's runs stop, and which tools fail."""

from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables, times
from chainslo_dashboard.address import run_address
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_SHOWN = 6
_MESSAGES_SHOWN = 2
_ERRORS = (
    Column("Error", "grows"),
    Column("Runs", "number"),
    Column("Share", "number", "Of the bad runs"),
    Column("Latest", "number"),
)
_TOOLS = (
    Column("Tool", "grows"),
    Column("Runs", "number"),
    Column("Calls", "number"),
    Column("Failed", "number"),
)


def card(visit: Visit, selection: reports.Selection) -> Node:
    found = reports.errors(visit.database, selection)
    shown, more = tables.first(visit.address, "errors", found, _SHOWN)
    rows = [
        [
            [
                parts.name(each.error),
                parts.note(parts.name(_where(each), "")),
                *(
                    parts.note(parts.name(f"{runs:,} \N{MULTIPLICATION SIGN} {message}"))
                    for message, runs in list(each.messages.items())[:_MESSAGES_SHOWN]
                ),
            ],
            parts.count(each.runs, visit.runs(error=each.error, outcome="bad")),
            wording.percent(each.share, 0),
            parts.link(
                times.relative(visit.calendar, each.last_run_at),
                run_address(each.last_run_id),
                "count",
            ),
        ]
        for each in shown
    ]
    content = tables.table(_ERRORS, rows) if rows else parts.empty("No bad runs in this range")
    return parts.card("errors", "Top errors", content, more, about="What ended the bad runs")


def _where(error: reports.ErrorClass) -> str | None:
    outside = error.runs - sum(error.steps.values())
    if not (error.steps and outside):
        return f"in {', '.join(error.steps)}" if error.steps else None
    places = [f"{runs:,} in {step}" for step, runs in error.steps.items()]
    return ", ".join([f"{outside:,} outside any step", *places])


def tools(visit: Visit, selection: reports.Selection) -> Node:
    found = reports.tools(visit.database, selection)
    shown, more = tables.first(visit.address, "tools", found, _SHOWN)
    rows = [
        [
            parts.name(each.tool),
            parts.count(each.runs, visit.runs(tool=each.tool)),
            f"{each.calls:,}",
            wording.percent(each.failure_rate),
        ]
        for each in shown
    ]
    content = tables.table(_TOOLS, rows) if rows else parts.empty("No tool calls in this range")
    return parts.card("tools", "Tools", content, more, about="Most failures first")
