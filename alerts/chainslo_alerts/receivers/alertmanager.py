"""Prometheus Alertmanager's API v2."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver, Undelivered
from chainslo_alerts.receivers.messages import Alert, Message
from chainslo_analysis.text import wording

_PATH = "/api/v2/alerts"
# An alert resolves itself at `endsAt`. Set far off, a chainslo that dies does not look like a fix.
_LIFETIME = timedelta(days=1)
# The `Date` of an answer is in whole seconds.
_CLOCKS_AGREE = timedelta(seconds=2)


@dataclass(frozen=True, repr=False)
class Alertmanager(Receiver):
    type = "alertmanager"
    repeat_every = timedelta(minutes=1)

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def send(self, message: Message, key: str, now: datetime) -> None:
        if not isinstance(message, Alert):
            raise Undelivered("Alertmanager takes only alerts.", refused=True)
        their_now = self._post(message, now)
        if their_now and min(message.resolved_at or now, now) - their_now > _CLOCKS_AGREE:
            # Our clock is ahead, so to Alertmanager what has ended would still be firing.
            self._post(message, their_now)

    @property
    def address(self) -> str:
        return _endpoint(super().address)

    def how_to_quiet(self, alert_id: str) -> str:
        return f"Silence it there too, as with: amtool silence add incident={alert_id}"

    def _post(self, alert: Alert, now: datetime) -> datetime | None:
        ended_at = min(alert.resolved_at or now, now)
        ends_at = ended_at if alert.resolved_at else now + _LIFETIME
        alerts = [_alert(alert, alert.severity, ends_at, now)]
        if alert.escalated:
            # Labels are an alert's identity, so the ticket is another alert, and has to be ended.
            alerts.append(_alert(alert, "ticket", ended_at, now))
        return http.post(_endpoint(self.url), http.encode(alerts), now, self.headers)


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()


def _alert(alert: Alert, severity: str, ends_at: datetime, now: datetime) -> dict[str, Any]:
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
        "startsAt": wording.rfc3339(min(alert.opened_at, ends_at, now)),
        "endsAt": wording.rfc3339(ends_at),
        "generatorURL": alert.url,
    }
