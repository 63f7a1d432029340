"""PagerDuty's Events API v2."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver, Undelivered, dedup_keys
from chainslo_alerts.receivers.messages import Alert, Message
from chainslo_analysis.text import wording

_LONGEST_SUMMARY = 1024
# Even escaped as JSON, this is well within the 512 KB that an event may take.
_LONGEST_DETAILS = 20_000


@dataclass(frozen=True, repr=False)
class PagerDuty(Receiver):
    type = "pagerduty"
    seconds_between = 0.5
    has_random_address = True

    url: str
    routing_key: str

    def send(self, message: Message, key: str, now: datetime) -> None:
        if not isinstance(message, Alert):
            raise Undelivered("PagerDuty takes only alerts.", refused=True)
        event = _trigger(message) if message.status == "firing" else {"event_action": "resolve"}
        for dedup_key in dedup_keys(message):
            body = {"routing_key": self.routing_key, "dedup_key": dedup_key, **event}
            http.post(self.url, http.encode(body), now)

    @property
    def address(self) -> str:
        return f"{super().address} {self.routing_key}"

    def how_to_quiet(self, alert_id: str) -> str:
        return "Acknowledge it there."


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
