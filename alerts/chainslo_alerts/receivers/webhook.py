"""Posts each message as JSON, signed as the Standard Webhooks specification lays down."""

import hmac
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver, Undelivered
from chainslo_alerts.receivers.messages import Message
from chainslo_alerts.receivers.secrets import signing_key

# Verifiers reject a timestamp that is further than this from their own clock.
_TOLERANCE = timedelta(minutes=5)


@dataclass(frozen=True, repr=False)
class Webhook(Receiver):
    type = "webhook"

    url: str
    secret: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def send(self, message: Message, key: str, now: datetime) -> None:
        try:
            self._post(message, key, now)
        except Undelivered as failure:
            if not (self.secret and failure.their_now) or abs(failure.their_now - now) < _TOLERANCE:
                raise
            self._post(message, key, failure.their_now)

    def _post(self, message: Message, key: str, now: datetime) -> None:
        body, stamp = http.encode(message.as_json()), str(int(now.timestamp()))
        headers = {**self.headers, "webhook-id": key, "webhook-timestamp": stamp}
        if self.secret:
            headers["webhook-signature"] = sign(self.secret, key, stamp, body)
        http.post(self.url, body, now, headers)


def sign(secret: str, key: str, stamp: str, body: bytes) -> str:
    digest = hmac.digest(signing_key(secret), f"{key}.{stamp}.".encode() + body, "sha256")
    return f"v1,{b64encode(digest).decode()}"
