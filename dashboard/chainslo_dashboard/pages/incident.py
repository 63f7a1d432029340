"""One incident: what is wrong now, what was at its opening, and what can be done."""

from urllib.parse import unquote

from dash import html

from chainslo_alerts.on_call import incidents
from chainslo_alerts.on_call.present import present_state
from chainslo_analysis.text import wording
from chainslo_dashboard import announcements, on_call, parts, times
from chainslo_dashboard.address import Address
from chainslo_dashboard.visit import Node, Page, Visit
from chainslo_storage.audit import actions_on

_TONES: dict[str, parts.Tone] = {"delivered": "good", "retrying": "warn", "failed": "bad"}
_CHANGES = {"opened": "The opening", "escalated": "The page", "resolved": "The resolve"}


def page(visit: Visit) -> Page:
    incident_id = unquote(visit.address.path.removeprefix("/alerts/"))
    alert = incidents.tracked(visit.database, visit.policy, visit.now, incident_id)
    lasted = wording.duration(((alert.resolved_at or visit.now) - alert.opened_at).total_seconds())
    opened = times.minute(visit.calendar, alert.opened_at)
    about = " · ".join(filter(None, (alert.chain, alert.environment, alert.label))) or "All chains"
    heading = parts.heading(
        [announcements.severity(alert), parts.name(about)],
        f"{alert.kind.replace('_', ' ').capitalize()} · opened {opened} · "
        f"{'lasted' if alert.resolved_at else 'firing for'} {lasted}"
        + (" · silenced" if alert.silenced else ""),
        [parts.link("Alerts", Address("/alerts")), html.Span("Incident")],
    )
    body = [
        parts.card("now", "Now", _now(visit, alert), html.Footer(_actions(alert))),
        parts.card("opening", f"When it opened, {opened}", _story(alert.summary, alert.details)),
        parts.card(
            "deliveries", "Who was told", html.Div(deliveries(visit, alert), className="story")
        ),
        _done(visit, alert),
    ]
    return Page(f"Incident of {about}", heading, body, refresh_seconds=15)


def _story(summary: str, details: tuple[str, ...]) -> Node:
    return html.Div([html.Strong(summary), *map(parts.note, details)], className="story")


def _now(visit: Visit, alert: incidents.TrackedAlert) -> Node:
    if alert.resolution:
        return _story(alert.resolution, ())
    topic = incidents.changes_of(visit.database, alert.id)[-1].topic
    if found := present_state(visit.database, visit.policy, visit.now, topic):
        return _story(found.summary, found.details)
    return _story("It would not open now.", ("It stays open until recovery is clear.",))


def _actions(alert: incidents.TrackedAlert) -> Node:
    chain = Address("/chain").set(chain=alert.chain, environment=alert.environment or None)
    shown = [
        alert.runbook
        and html.A(
            "Runbook", href=alert.runbook, target="_blank", rel="noreferrer", className="button"
        ),
        alert.link and html.A("Its runs", href=alert.link, className="button"),
        alert.chain and parts.link("The chain", chain, "button"),
    ]
    if alert.status == "firing":
        for act, length in () if alert.silenced else on_call.SILENCES.items():
            shown.append(
                on_call.button(f"Silence for {wording.length(length)}", act, alert.id, alert.chain)
            )
        shown.append(on_call.button("Resolve", "resolve", alert.id, alert.chain))
    if any(each.state in ("failed", "retrying") for each in alert.deliveries):
        shown.append(on_call.button("Send again", "send-again", alert.id, alert.chain))
    return html.Div([parts.line(*shown), on_call.status()], className="stack")


def deliveries(visit: Visit, alert: incidents.TrackedAlert) -> list[Node]:
    nobody = parts.note("No receiver takes this alert, so nobody was told.")
    return [_delivery(visit, each) for each in alert.deliveries] or [nobody]


def _delivery(visit: Visit, delivery: incidents.DeliveryState) -> Node:
    word = "Held by a silence" if delivery.state == "silenced" else delivery.state.capitalize()
    remarks = [_CHANGES[delivery.change]]
    if delivery.state == "delivered" and delivery.tried_at:
        remarks[0] += f" arrived {times.minute(visit.calendar, delivery.tried_at)}"
    remarks += [delivery.error.rstrip(".")] if delivery.error else []
    if delivery.attempts > 1:
        remarks.append(f"{delivery.attempts:,} tries")
    if due := delivery.retry_at:
        remarks.append(
            f"next try {times.relative(visit.calendar, due) if due > visit.now else 'due'}"
        )
    told = parts.line(
        parts.badge(word, _TONES.get(delivery.state, "plain")), parts.name(delivery.receiver)
    )
    return html.Div([told, parts.note(" · ".join(remarks))])


def _done(visit: Visit, alert: incidents.TrackedAlert) -> Node:
    lines = [
        html.Div(
            [
                f"{each.kind.replace('_', ' ').capitalize()} by {each.done_by}",
                parts.note(times.minute(visit.calendar, each.done_at)),
            ]
        )
        for each in actions_on(visit.database, alert.id)
    ]
    return (
        parts.card("done", "What was done", html.Div(lines, className="story")) if lines else None
    )
