"""What a reader must see before the figures: firing alerts, and reasons to doubt the data."""

from collections.abc import Sequence

from dash import html

from chainslo_alerts.on_call.incidents import TrackedAlert
from chainslo_analysis import reports
from chainslo_dashboard import parts, times
from chainslo_dashboard.visit import Node, Visit

_ALERTS_SHOWN = 3


def notices(visit: Visit, selection: reports.Selection) -> Node:
    shown = []
    if error := visit.sources.config_error():
        text = f"The config file has a mistake, so the last good one is in force. {error}"
        shown.append(parts.banner(text, "bad"))
    for notice in reports.notices(visit.database, visit.calendar, selection):
        content = parts.with_code(notice.message)
        if notice.kind == "unpriced_calls":
            runs = visit.runs(unpriced="true", since=selection.since, until=selection.until)
            content += [" ", parts.link("See the runs", runs)]
        grave = notice.kind in ("held_deletion", "stalled_rollup")
        shown.append(parts.banner(content, "bad" if grave else "warn"))
    return html.Div(shown, id="notices", className="stack")


def severity(alert: TrackedAlert) -> Node:
    if alert.status != "firing":
        return parts.badge("Resolved", "good")
    return parts.badge(alert.severity.capitalize(), "bad" if alert.severity == "page" else "warn")


def firing(visit: Visit, alerts: Sequence[TrackedAlert]) -> Node:
    if not alerts:
        return None
    gravest = sorted(alerts, key=lambda alert: alert.severity != "page")
    rows = [
        html.A(
            [
                severity(alert),
                html.Span(alert.summary, className="summary", title=alert.summary),
                parts.quiet(
                    ("silenced · " if alert.silenced else "")
                    + times.relative(visit.calendar, alert.opened_at)
                ),
            ],
            href=f"/alerts/{alert.id}",
        )
        for alert in gravest[:_ALERTS_SHOWN]
    ]
    if len(alerts) > _ALERTS_SHOWN:
        every = visit.address.to("/alerts", ("chain", "environment"))
        rows.append(parts.link(f"All {len(alerts):,} firing alerts", every, "more"))
    return html.Section(rows, id="firing", className="card firing")
