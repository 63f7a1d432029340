"""Services that say they dropped spans, or that a hook broke."""

from collections.abc import Iterator
from datetime import timedelta

from chainslo_alerts.checks.base import Cleared, Finding, Firing, Situation
from chainslo_alerts.policy import AlertKind
from chainslo_analysis.text import wording
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.queries.losses import Loss, losses

_QUIET = timedelta(hours=1)


def lost_telemetry(situation: Situation) -> Iterator[Finding]:
    found = {
        Topic(AlertKind.TELEMETRY_LOST, loss.service, "", loss.environment): loss
        for loss in losses(situation.database, situation.now - _QUIET)
    }
    for incident in situation.open_of(AlertKind.TELEMETRY_LOST):
        if incident.topic not in found:
            yield Cleared(incident.topic, f"No loss reported for {wording.length(_QUIET)}.")
    for topic, loss in found.items():
        if not situation.open(topic) and loss.reported_at > situation.resolved_at(topic):
            severity = situation.policy.severity(topic)
            yield Firing(topic, severity, _summary(loss), "/alerts", tuple(_details(loss)))


def _summary(loss: Loss) -> str:
    faults = [f"dropped {wording.counted(loss.dropped_spans, 'span')}"] * bool(loss.dropped_spans)
    faults += ["has a broken instrumentation hook"] * bool(loss.broken_hooks)
    service = wording.subject(loss.service or "(unnamed)", loss.environment)
    return f"Service {service} {' and '.join(faults)}, so its figures may be wrong."


def _details(loss: Loss) -> Iterator[str]:
    for cause in loss.causes:
        yield f"Spans were dropped because {wording.name(cause, longest=256)}."
    if loss.broken_hooks:
        yield f"Broken: {wording.listed(loss.broken_hooks)}."
    if loss.hosts:
        yield f"Reported from {wording.listed(loss.hosts)}."
