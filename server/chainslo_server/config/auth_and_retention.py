"""Who may use the server, and how long it keeps what it is sent."""

from datetime import timedelta

from pydantic import SecretStr, field_validator

from chainslo_server.config.section import Section
from chainslo_server.config.values import Duration, Secrets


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


class Retention(Section):
    """How long data is kept."""

    spans: Duration = timedelta(days=30)
    runs: Duration = timedelta(days=400)
