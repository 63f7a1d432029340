"""Who may use the server, and how long it keeps what it is sent."""

from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from chainslo_server.config.section import Section
from chainslo_server.config.values import (
    Duration,
    LongDuration,
    Name,
    Names,
    Secret,
    Secrets,
    WebAddress,
)
from chainslo_server.loopback import is_loopback


def _fit_a_header(tokens: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    texts = [token.get_secret_value() for token in tokens]
    if not all(text.isascii() and text.isprintable() for text in texts):
        raise ValueError("cannot be sent in a header. Use printable ASCII on one line.")
    return tokens


def _private_way(issuer: str) -> str:
    parts = urlsplit(issuer)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("is not https, and the client's secret is sent there.")
    return issuer


_Tokens = Annotated[Secrets, AfterValidator(_fit_a_header)]


class Oidc(Section):
    """Sign-in through an OpenID Connect provider."""

    issuer: Annotated[WebAddress, AfterValidator(_private_way)]
    client_id: Name
    client_secret: Secret
    """It also signs sessions, so changing it ends them all."""

    admins: Names = ()
    """Groups whose people may do everything."""

    readers: Names = ()
    """Groups whose people may read every chain."""

    groups_claim: Name = "groups"
    """With dots for a nested one, as in realm_access.roles."""

    scopes: Names | None = None
    """Default: those of openid, email, profile and groups that the provider offers."""

    session_lifetime: Duration = timedelta(hours=12)


class Auth(Section):
    """Bearer tokens. Each key takes one token, or a list so that they can be rotated."""

    ingest_token: _Tokens = ()
    """May send spans."""

    read_token: _Tokens = ()
    """May read the API and the dashboard."""

    admin_token: _Tokens = ()
    """May do everything. Default: the secret in the data folder."""

    oidc: Oidc | None = None


class Team(Section):
    """People and tokens that see and write only some chains."""

    chains: Annotated[Names, Field(min_length=1)]
    """Names, or patterns with `*`."""

    groups: Names = ()
    """The identity provider's groups whose people are members."""

    read_token: _Tokens = ()
    ingest_token: _Tokens = ()

    receivers: Names = ()
    """These get alerts and digests only of the team's chains."""


def _whole_day(kept: timedelta) -> timedelta:
    if kept < timedelta(days=1):
        raise ValueError("is under a day, and M means minutes. Write days or weeks, as in 90d.")
    return kept


_Kept = Annotated[LongDuration, AfterValidator(_whole_day)]
_SPANS, _RUNS = timedelta(days=30), timedelta(days=400)


class Retention(Section):
    """How long data is kept."""

    spans: _Kept = _SPANS
    runs: _Kept = Field(default_factory=lambda given: max(given.get("spans", _SPANS), _RUNS))
    """Unless set, 400 days, or as long as spans if that is longer."""
