"""Prometheus Alertmanager's API v2."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from chainslo_alerts import wording
from chainslo_alerts.messages import Alert, Message
from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver, Undelivered

_PATH = "/api/v2/alerts"
# An alert resolves itself at `endsAt`. Set far off, a chainslo that dies does not look like a fix.
_LIFETIME = timedelta(days=1)


@dataclass(frozen=True, repr=False)
class Alertmanager(Receiver):
    type = "alertmanager"
    repeat_every = timedelta(minutes=1)

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def send(self, message: Message, key: str, now: datetime) -> None:
        if not isinstance(message, Alert):
            raise Undelivered("Alertmanager takes only alerts.", refused=True)
        alerts = [_alert(message, message.severity, message.resolved_at or now + _LIFETIME)]
        if message.escalated:
            # Labels are an alert's identity, so the ticket is another alert, and has to be ended.
            alerts.append(_alert(message, "ticket", message.resolved_at or now))
        parts = urlsplit(self.url)
        address = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH)
        http.post(address.geturl(), http.encode(alerts), now, self.headers)


def _alert(alert: Alert, severity: str, ends_at: datetime) -> dict[str, Any]:
    labels = {
        "alertname": "Chainslo" + alert.kind.title().replace("_", ""),
        "incident": alert.id,
        "chain": alert.chain,
        "environment": alert.environment,
        "kind": alert.kind,
        "rule": alert.rule,
        "severity": severity,
    }
    annotations = {
        "summary": alert.summary,
        "description": "\n".join(alert.lines),
        "runbook_url": alert.runbook,
    }
    return {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {name: value for name, value in annotations.items() if value},
        "startsAt": wording.rfc3339(min(alert.opened_at, ends_at)),
        "endsAt": wording.rfc3339(ends_at),
        "generatorURL": alert.url,
    }
