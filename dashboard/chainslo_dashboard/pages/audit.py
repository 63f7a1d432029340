"""Who did what, for admins."""

from chainslo_analysis.reports import BadQuestion
from chainslo_dashboard import caller, parts, tables, times
from chainslo_dashboard.address import Address
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Page, Visit
from chainslo_storage.audit import latest_actions

_MOST, _PAGE_SIZE = 5000, 50
_COLUMNS = (Column("When"), Column("Who", "whole"), Column("What"), Column("Detail", "grows"))


def page(visit: Visit) -> Page:
    if not caller.is_admin():
        raise BadQuestion("This page is for admins. Sign in as one.")
    shown, pager = tables.paged(visit.address, latest_actions(visit.database, _MOST), _PAGE_SIZE)
    rows = [
        [
            times.second(visit.calendar, each.done_at),
            parts.name(each.done_by),
            each.kind.replace("_", " ").capitalize(),
            parts.line(
                each.incident_id
                and parts.link("The alert", Address(f"/alerts/{each.incident_id}")),
                each.receiver,
                each.detail,
            ),
        ]
        for each in shown
    ]
    table = tables.table(_COLUMNS, rows, "stacks") if rows else parts.empty("Nothing yet")
    heading = parts.heading("Who did what", "Alerts, data and the config, newest first")
    return Page("Audit", heading, [parts.card("audit", None, table, pager)])
