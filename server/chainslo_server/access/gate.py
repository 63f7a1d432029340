"""From what a caller presents to what it may do, by the config in force."""

import hashlib
import hmac
import logging
from collections.abc import Iterable, Iterator
from datetime import timedelta
from enum import StrEnum

from chainslo_collector.errors import Forbidden, Unauthenticated
from chainslo_server.config import ConfigFile
from chainslo_storage.clock import Clock, utc_now

_log = logging.getLogger(__name__)

SESSION_LIFETIME = timedelta(days=30)


class Right(StrEnum):
    """Each is named as its token is in the config."""

    INGEST = "ingest"
    READ = "read"
    ADMIN = "admin"


Rights = frozenset[Right]
_GRANTS = {
    Right.INGEST: frozenset({Right.INGEST}),
    Right.READ: frozenset({Right.READ}),
    Right.ADMIN: frozenset(Right),
}


class Gate:
    def __init__(
        self, config: ConfigFile, folder_secret: str, *, loopback: bool, clock: Clock = utc_now
    ) -> None:
        self._config = config
        self._folder_secret = folder_secret
        self._clock = clock
        self._open = frozenset({Right.INGEST, Right.READ} if loopback else ())
        self._configured: Rights = frozenset()
        self.follow_config()

    @property
    def public_url(self) -> str | None:
        return self._config.current.public_url

    def configured(self) -> Rights:
        return frozenset(right for right in Right if self._tokens(right))

    def open_rights(self) -> Rights:
        """Return what needs no token on this machine."""
        return self._open and self._open - self.configured()

    def follow_config(self) -> None:
        """What a token once guarded stays locked, so that no slip in the file opens a server."""
        configured = self.configured()
        for right in sorted(self._configured - configured - {Right.ADMIN}):
            _log.error(
                "auth.%s_token is gone from the config, so only admins may %s.", right, right
            )
        self._open, self._configured = self._open - configured, configured

    def token_rights(self, token: str) -> Rights:
        # Digests are all of one length, and every one is compared, so timing tells nothing.
        digest = _digest(token.strip())
        return _granted(
            [right for right, known in self._known() if hmac.compare_digest(digest, _digest(known))]
        )

    def bearer_rights(self, authorization: str) -> Rights:
        scheme, _, token = authorization.strip().partition(" ")
        return self.token_rights(token) if scheme.lower() == "bearer" else frozenset()

    def start_session(self, token: str) -> str:
        """Return a cookie value. The token signs it, so it dies when the token is removed."""
        expires = str(int((self._clock() + SESSION_LIFETIME).timestamp()))
        return f"{expires}.{_signature(token.strip(), expires).decode()}"

    def session_rights(self, session: str) -> Rights:
        expires, _, signature = session.partition(".")
        given = signature.encode(errors="replace")
        signers = [
            right
            for right, known in self._known()
            if right is not Right.INGEST and hmac.compare_digest(given, _signature(known, expires))
        ]
        live = signers and expires.isdecimal() and float(expires) > self._clock().timestamp()
        return _granted(signers) - {Right.INGEST} if live else frozenset()

    def authorise_ingest(self, authorization: str) -> None:
        """For gRPC, which no browser can speak, and which so needs no check of its origin."""
        if Right.INGEST not in self.open_rights():
            require(Right.INGEST, self.bearer_rights(authorization))

    def _known(self) -> Iterator[tuple[Right, str]]:
        for right in Right:
            tokens = self._tokens(right)
            if right is Right.ADMIN and not tokens:
                tokens = [self._folder_secret]
            yield from ((right, token) for token in tokens)

    def _tokens(self, right: Right) -> list[str]:
        secrets = getattr(self._config.current.auth, f"{right}_token")
        return [secret.get_secret_value() for secret in secrets]


def require(needed: Right, proven: Rights) -> None:
    if not proven:
        raise Unauthenticated(f"This needs the {needed} token, as a bearer token.")
    if needed not in proven:
        raise Forbidden(f"This needs the {needed} token, and was sent another.")


def _granted(tokens: Iterable[Right]) -> Rights:
    return frozenset(right for token in tokens for right in _GRANTS[token])


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _signature(token: str, expires: str) -> bytes:
    message = f"chainslo session 1 {expires}".encode(errors="replace")
    return hmac.new(token.encode(), message, "sha256").hexdigest().encode()
