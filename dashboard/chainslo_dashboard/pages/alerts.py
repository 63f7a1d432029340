"""Incidents and whether anyone was told, objectives, receivers and silences."""

import shlex
from collections.abc import Sequence
from typing import Any

from dash import html

from chainslo_alerts.on_call import incidents, silences
from chainslo_alerts.on_call.objectives import slos
from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import announcements, controls, on_call, parts, tables, times
from chainslo_dashboard.address import Address
from chainslo_dashboard.pages import incident, objectives
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Page, Visit
from chainslo_storage.alerting.silences import Silence
from chainslo_storage.clock import EPOCH

_MOST_INCIDENTS = 500
_SHOWN = 10
_RECEIVERS = (Column("Receiver", "whole"), Column("Takes"), Column("State"), Column("", "whole"))
_SILENCES = (Column("Covers", "whole"), Column("Ends", "number"), Column("Id", "number"))


def page(visit: Visit) -> Page:
    selection, asked = visit.selection(), (visit.database, visit.policy, visit.now)
    scope: dict[str, Any] = {"chain": selection.chain, "environment": selection.environment}
    firing = incidents.alerts(*asked, firing=True, limit=5000, **scope)
    in_range: dict[str, Any] = {**scope, "since": selection.since, "until": selection.until}
    resolved = incidents.alerts(*asked, firing=False, limit=_MOST_INCIDENTS, **in_range)
    firing.sort(key=lambda alert: alert.severity != "page")
    title = f"{wording.counted(len(firing), 'alert')} firing" if firing else "No alert is firing"
    tone = "bad" if firing else "good"
    any_chain = reports.Selection(since=selection.since, until=selection.until)
    return Page(
        "Alerts",
        parts.heading(
            html.Span(title, className=f"headline {tone}"),
            "A page needs someone now. A ticket can wait for the morning.",
        ),
        [
            announcements.notices(visit, reports.Selection(**in_range)),
            firing and _incidents(visit, "firing-alerts", "Firing", firing),
            objectives.card(visit, slos(*asked, **scope)),
            _incidents(visit, "resolved", "Resolved", resolved, controls.range_text(visit)),
            on_call.status(),
            parts.columns("routing", _receivers(visit), _silences(visit)),
        ],
        lambda: controls.chain_bar(visit, any_chain, visit.policy.chains),
        15,
    )


def _incidents(
    visit: Visit,
    key: str,
    title: str,
    alerts: Sequence[incidents.TrackedAlert],
    about: str | None = None,
) -> Node:
    shown, more = tables.first(visit.address, key, alerts, _SHOWN)
    listed = [_incident(visit, alert) for alert in shown] or [parts.empty("None in this range")]
    return parts.card(key, title, html.Div(listed), more, about=about)


def _incident(visit: Visit, alert: incidents.TrackedAlert) -> Node:
    calendar = visit.calendar
    when = f"since {times.minute(calendar, alert.opened_at)}"
    if alert.resolved_at:
        ends = (times.minute(calendar, at) for at in (alert.opened_at, alert.resolved_at))
        when = f"{alert.severity} · {' to '.join(ends)}"
    marks = parts.line(
        announcements.severity(alert),
        alert.silenced and parts.badge("Silenced"),
        parts.quiet(f"{alert.kind.replace('_', ' ')} · {when}"),
    )
    chain = Address("/chain").set(chain=alert.chain, environment=alert.environment or None)
    actions = [
        alert.chain and parts.link("Open the chain", chain),
        alert.runbook and html.A("Runbook", href=alert.runbook, target="_blank", rel="noreferrer"),
    ]
    if alert.status == "firing" and not alert.silenced:
        command = _silence_command(visit, f"--alert={alert.id}")
        actions.append(html.Details([html.Summary("Silence"), parts.copyable(command)]))
    story = [
        marks,
        html.A(alert.summary, href=f"/alerts/{alert.id}", className="title"),
        *map(parts.note, (*alert.details, *filter(None, [alert.resolution]))),
        html.Div(parts.present(actions), className="actions"),
    ]
    told = incident.deliveries(visit, alert)
    return html.Article(
        [html.Div(story), html.Div([html.H3("Delivery"), *told], className="deliveries")],
        id=f"incident-{alert.id}",
        className="incident",
    )


def _silence_command(visit: Visit, matcher: str) -> str:
    words = ["chainslo", "alerts", "silence", f"--url={visit.origin}", matcher]
    return shlex.join([*words, "--for=2h", "--reason", "Looking into it"])


def _receivers(visit: Visit) -> Node:
    rows = []
    for receiver in incidents.receivers(visit.database, visit.policy, visit.now):
        state = parts.badge("Working", "good") if receiver.tried_at else parts.badge("Not used yet")
        if receiver.error:
            state = parts.badge("Failing", "bad")
        tested = receiver.tested_at
        if tested and tested > (receiver.tried_at or EPOCH):
            state = (
                parts.badge("Failing", "bad")
                if receiver.test_error
                else parts.badge("Working", "good")
            )
        result = receiver.test_error or "arrived"
        test = f"last test {times.relative(visit.calendar, tested)}: {result}" if tested else None
        about = " · ".join(filter(None, (receiver.type, receiver.error, test)))
        unsent = parts.note(f"{receiver.unsent:,} unsent") if receiver.unsent else None
        takes = ", ".join(f"{severity}s" for severity in receiver.severities)
        rows.append(
            [
                [parts.name(receiver.name), parts.note(about)],
                takes,
                [state, unsent],
                on_call.button("Send a test page", "test", receiver.name),
            ]
        )
    advice = ["Alerts show here, but reach nobody. Add ", html.Code("receivers"), " to the config."]
    content = (
        tables.table(_RECEIVERS, rows, "stacks") if rows else parts.empty("No receivers", advice)
    )
    about_all = ["Try them with ", html.Code("chainslo alerts test")]
    return parts.card("receivers", "Receivers", content, about=about_all)


def _silences(visit: Visit) -> Node:
    rows = [
        [
            [parts.name(_covered(silence)), parts.note(silence.reason)],
            [
                times.relative(visit.calendar, silence.ends_at),
                parts.note(times.minute(visit.calendar, silence.ends_at)),
            ],
            parts.line(
                html.Code(silence.id),
                on_call.button("End", "end-silence", silence.id, silence.chain),
            ),
        ]
        for silence in silences.silences(visit.database, visit.now)
    ]
    return parts.card(
        "silences",
        "Silences",
        tables.table(_SILENCES, rows, "stacks") if rows else parts.empty("No silence is in force"),
        parts.copyable(_silence_command(visit, f"--chain={visit.address.get('chain') or 'NAME'}")),
        about=["Start one with the command below, and end it with ", html.Code("--end ID")],
    )


def _covered(silence: Silence) -> str:
    kind = f"{silence.kind.replace('_', ' ')} alerts" if silence.kind else "alerts"
    chain = "Every chain" if silence.chain is None else silence.chain or "No single chain"
    where = "" if silence.environment is None else f" in {silence.environment or 'no environment'}"
    return f"{chain}{where}: all {kind}" + (f" ({silence.rule})" if silence.rule else "")
