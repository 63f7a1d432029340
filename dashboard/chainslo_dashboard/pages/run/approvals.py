"""Who allowed or refused a run's tool calls, and how long each waited."""

from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables, times
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_SHOWN = 10
_COLUMNS = (
    Column("Tool", "whole"),
    Column("Decision"),
    Column("By", "whole"),
    Column("Decided"),
    Column("Waited", "number"),
)


def card(visit: Visit, run: reports.RunRecord) -> Node:
    if not run.approvals:
        return None
    shown, more = tables.first(visit.address, "approvals", run.approvals, _SHOWN)
    rows = [
        [
            [parts.name(each["tool"]), parts.note(f"arguments {each['digest']}")],
            parts.badge("Approved", "good") if each["approved"] else parts.badge("Refused"),
            [
                parts.name(each["by"], wording.UNKNOWN),
                each["reason"] and parts.note(each["reason"]),
            ],
            times.second(visit.calendar, each["decided_at"]),
            wording.duration(each["waited_seconds"]),
        ]
        for each in shown
    ]
    return parts.card("approvals", "Approvals", tables.table(_COLUMNS, rows, "stacks"), more)
