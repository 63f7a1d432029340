"""From what a caller presents to what it may do, by the config in force."""

import hashlib
import hmac
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import product
from typing import NamedTuple

from chainslo_collector.errors import Forbidden, Unauthenticated
from chainslo_server.access.caller import NOBODY, Caller, Right, Rights
from chainslo_server.access.throttle import Throttle
from chainslo_server.config import Config, ConfigFile
from chainslo_server.config.auth_and_retention import Auth, Oidc, Team
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.team_view import Sight

_log = logging.getLogger(__name__)

SESSION_LIFETIME = timedelta(days=30)


# A longer token is beyond guessing at any speed.
_GUESSABLE_UNDER = 24
_GRANTS = {
    Right.INGEST: frozenset({Right.INGEST}),
    Right.READ: frozenset({Right.READ}),
    Right.ADMIN: frozenset(Right),
}


class _Token(NamedTuple):
    text: str
    digest: bytes
    caller: Caller


class Gate:
    def __init__(
        self, config: ConfigFile, folder_secret: str, *, loopback: bool, clock: Clock = utc_now
    ) -> None:
        self._config = config
        self._folder_secret = folder_secret
        self._clock = clock
        self._open = frozenset({Right.INGEST, Right.READ} if loopback else ())
        self._configured: Rights = frozenset()
        self._known: tuple[Config, list[_Token]] | None = None
        self.throttle = Throttle()
        self.follow_config()

    @property
    def public_url(self) -> str | None:
        return self._config.current.public_url

    @property
    def oidc(self) -> Oidc | None:
        return self._config.current.auth.oidc

    def configured(self) -> Rights:
        config = self._config.current
        holders: list[Auth | Team] = [config.auth, *config.teams.values()]
        guarded = {right for right in Right for each in holders if _texts(each, right)}
        return frozenset(guarded | ({Right.READ} if config.auth.oidc or config.teams else set()))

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

    async def by_token(self, token: str, address: str) -> Caller:
        # Digests are all of one length, and every one is compared, so timing tells nothing.
        digest = _digest(token := token.strip())
        found = [each for each in self._tokens() if hmac.compare_digest(digest, each.digest)]
        return await self._throttled(_together(found), token, address)

    async def by_bearer(self, authorization: str, address: str) -> Caller:
        scheme, _, token = authorization.strip().partition(" ")
        return await self.by_token(token, address) if scheme.lower() == "bearer" else NOBODY

    def start_session(self, token: str) -> str:
        """Return a cookie value. The token signs it, so it dies when the token is removed."""
        expires = str(int((self._clock() + SESSION_LIFETIME).timestamp()))
        return f"{expires}.{_signature(token.strip(), expires).decode()}"

    async def by_session(self, session: str, address: str) -> Caller:
        if not session:
            return NOBODY
        expires, _, signature = session.partition(".")
        given = signature.encode(errors="replace")
        signers = [
            each
            for each in self._tokens()
            if Right.READ in each.caller.rights
            and hmac.compare_digest(given, _signature(each.text, expires))
        ]
        live = signers and expires.isdecimal() and float(expires) > self._clock().timestamp()
        caller = _together(signers) if live else NOBODY
        return await self._throttled(
            replace(caller, rights=caller.rights - {Right.INGEST}), session, address
        )

    def as_person(self, name: str, groups: Collection[str]) -> Caller:
        """By the config in force, so that an edit of it applies to sessions at once."""
        config, oidc = self._config.current, self.oidc
        if oidc is None:
            return NOBODY
        if not set(oidc.admins).isdisjoint(groups):
            return Caller(frozenset({Right.READ, Right.ADMIN}), name, is_person=True)
        teams = [
            key for key, team in config.teams.items() if not set(team.groups).isdisjoint(groups)
        ]
        own, reads_all = _sight(config, teams), not set(oidc.readers).isdisjoint(groups)
        if not (own or reads_all):
            return NOBODY
        return Caller(_GRANTS[Right.READ], name, None if reads_all else own, own, is_person=True)

    async def authorise_ingest(self, authorization: str, address: str) -> str:
        """Return the sender's team. No browser speaks gRPC, so its origin needs no check."""
        if Right.INGEST in self.open_rights():
            return ""
        caller = await self.by_bearer(authorization, address)
        require(Right.INGEST, caller.rights)
        return team_of(caller.sight)

    async def _throttled(self, caller: Caller, offered: str, address: str) -> Caller:
        if not caller or caller.is_guessable:
            await self.throttle.check(address, offered, is_right=bool(caller))
        return caller

    def _tokens(self) -> list[_Token]:
        config, known = self._config.current, self._known
        if known is None or known[0] is not config:
            known = self._known = config, list(_tokens_in(config, self._folder_secret))
        return known[1]


def team_of(sight: Sight | None) -> str:
    """What a write is stamped with."""
    return ",".join(sight.teams) if sight else ""


def _tokens_in(config: Config, folder_secret: str) -> Iterator[_Token]:
    holders: list[tuple[str | None, Auth | Team]] = [(None, config.auth), *config.teams.items()]
    for (team, holder), right in product(holders, Right):
        texts = _texts(holder, right)
        if team is None and right is Right.ADMIN and not texts:
            texts = [folder_secret]
        for number, text in enumerate(texts, 1):
            name = f"the {right} token" + f" no. {number}" * (len(texts) > 1)
            caller = Caller(
                _GRANTS[right],
                name + f" of {team}" * bool(team),
                _sight(config, [team] if team else []),
                is_guessable=len(text) < _GUESSABLE_UNDER,
            )
            yield _Token(text, _digest(text), caller)


def _texts(holder: Auth | Team, right: Right) -> list[str]:
    return [secret.get_secret_value() for secret in getattr(holder, f"{right}_token", ())]


def _sight(config: Config, teams: Sequence[str]) -> Sight | None:
    chains = {chain for team in teams for chain in config.teams[team].chains}
    return Sight(tuple(teams), tuple(sorted(chains))) if teams else None


def _together(tokens: Sequence[_Token]) -> Caller:
    """One text may be several tokens, though never of different teams."""
    rights = frozenset(right for token in tokens for right in token.caller.rights)
    return replace(tokens[-1].caller, rights=rights) if tokens else NOBODY


def require(needed: Right, proven: Rights) -> None:
    if not proven:
        raise Unauthenticated(f"This needs the {needed} token, as a bearer token.")
    if needed not in proven:
        raise Forbidden(f"This needs the {needed} token, and was sent another.")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _signature(token: str, expires: str) -> bytes:
    message = f"chainslo session 1 {expires}".encode(errors="replace")
    return hmac.new(token.encode(), message, "sha256").hexdigest().encode()
