"""The cookies of people who sign in through the identity provider."""

import hmac
import json
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import timedelta
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool

from chainslo_collector.errors import Unavailable
from chainslo_server.access.caller import NOBODY, Caller
from chainslo_server.access.gate import Gate
from chainslo_server.access.provider import Flow, Identity
from chainslo_storage.clock import Clock
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError
from chainslo_storage.sessions import end_session, has_ended

FLOW_LIFETIME = timedelta(minutes=15)
_LONGEST_NAME = 200


class _Session(NamedTuple):
    id: str
    name: str
    groups: list[str]


class People:
    """A cookie is signed with the client's secret, so it works in every web process."""

    def __init__(self, gate: Gate, database: Database, clock: Clock) -> None:
        self._gate, self._database, self._clock = gate, database, clock

    def seal_flow(self, flow: Flow) -> str:
        return self._seal("flow", flow, FLOW_LIFETIME)

    def open_flow(self, cookie: str) -> Flow | None:
        return Flow(*opened[1]) if (opened := self._open("flow", cookie)) else None

    def start_session(self, person: Identity, lifetime: timedelta) -> str:
        # All of a person's groups might not fit in a cookie.
        groups = [group for group in person.groups if self._gate.as_person("", [group])]
        session = _Session(secrets.token_hex(16), person.name[:_LONGEST_NAME], groups)
        return self._seal("session", session, lifetime)

    async def by_session(self, cookie: str) -> Caller:
        if not (opened := self._open("session", cookie)):
            return NOBODY
        session = _Session(*opened[1])
        try:
            if await run_in_threadpool(has_ended, self._database, session.id):
                return NOBODY
        except StorageError:
            raise Unavailable(
                "Storage is unavailable, so your session cannot be checked."
            ) from None
        return self._gate.as_person(session.name, session.groups)

    async def end_session(self, cookie: str) -> None:
        if opened := self._open("session", cookie):
            try:
                await run_in_threadpool(end_session, self._database, opened[1][0], opened[0])
            except StorageError:
                raise Unavailable("Storage is unavailable, so you are not signed out.") from None

    def _seal(self, purpose: str, content: object, lifetime: timedelta) -> str:
        expires_at = int((self._clock() + lifetime).timestamp())
        body = urlsafe_b64encode(json.dumps([expires_at, content]).encode()).decode().rstrip("=")
        return f"{body}.{self._signature(purpose, body)}"

    def _open(self, purpose: str, cookie: str) -> tuple[int, Any] | None:
        body, _, signature = cookie.partition(".")
        expected = cookie.isascii() and self._signature(purpose, body)
        if not (expected and hmac.compare_digest(signature, expected)):
            return None
        expires_at, content = json.loads(urlsafe_b64decode(body + "=="))
        return (expires_at, content) if expires_at > self._clock().timestamp() else None

    def _signature(self, purpose: str, body: str) -> str | None:
        if (oidc := self._gate.oidc) is None:
            return None
        message = json.dumps([f"chainslo {purpose} 1", oidc.issuer, oidc.client_id, body])
        key = oidc.client_secret.get_secret_value().encode()
        return hmac.new(key, message.encode(), "sha256").hexdigest()
