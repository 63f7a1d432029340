"""PagerDuty's Events API v2."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_alerts import wording
from chainslo_alerts.messages import Alert, Message
from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver, Undelivered

_LONGEST_SUMMARY = 1024
# Even escaped as JSON, this is well within the 512 KB that an event may take.
_LONGEST_DETAILS = 20_000


@dataclass(frozen=True, repr=False)
class PagerDuty(Receiver):
    type = "pagerduty"
    seconds_between = 0.5

    url: str
    routing_key: str

    def send(self, message: Message, key: str, now: datetime) -> None:
        if not isinstance(message, Alert):
            raise Undelivered("PagerDuty takes only alerts.", refused=True)
        # A trigger that joins an open alert wakes nobody, so an escalation gets a key of its own.
        ticket, page = f"chainslo-{message.id}", f"chainslo-{message.id}-page"
        if message.status == "firing":
            self._enqueue(page if message.escalated else ticket, _trigger(message), now)
            return
        for dedup_key in (ticket, page) if message.escalated else (ticket,):
            self._enqueue(dedup_key, {"event_action": "resolve"}, now)

    def _enqueue(self, dedup_key: str, event: dict[str, Any], now: datetime) -> None:
        body = {"routing_key": self.routing_key, "dedup_key": dedup_key, **event}
        http.post(self.url, http.encode(body), now)


def _trigger(alert: Alert) -> dict[str, Any]:
    details = wording.shorten("\n".join(alert.details), _LONGEST_DETAILS)
    payload = {
        "summary": wording.shorten(alert.summary, _LONGEST_SUMMARY),
        "source": wording.name(alert.chain).strip() or "chainslo",
        "severity": "critical" if alert.severity == "page" else "warning",
        "timestamp": wording.rfc3339(alert.opened_at),
        "group": wording.name(alert.environment),
        "class": alert.kind,
        "custom_details": {"details": details} if details else None,
    }
    return {
        "event_action": "trigger",
        "payload": {field: value for field, value in payload.items() if value},
        "links": [{"href": href, "text": text} for text, href in alert.links.items()],
        "client": "chainslo",
        "client_url": alert.url,
    }
