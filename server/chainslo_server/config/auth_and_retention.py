"""Who may use the server, and how long it keeps what it is sent."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, field_validator

from chainslo_server.config.section import Section
from chainslo_server.config.values import LongDuration, Secrets


class Auth(Section):
    """Bearer tokens. Each key takes one token, or a list so that they can be rotated."""

    ingest_token: Secrets = ()
    """May send spans."""

    read_token: Secrets = ()
    """May read the API and the dashboard."""

    admin_token: Secrets = ()
    """May do everything. Default: the secret in the data folder."""

    @field_validator("*")
    @classmethod
    def _fit_a_header(cls, tokens: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        texts = [token.get_secret_value() for token in tokens]
        if not all(text.isascii() and text.isprintable() for text in texts):
            raise ValueError("cannot be sent in a header. Use printable ASCII on one line.")
        return tokens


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
