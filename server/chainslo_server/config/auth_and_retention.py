"""Who may use the server, and how long it keeps what it is sent."""

from datetime import timedelta

from chainslo_server.config.section import Section
from chainslo_server.config.values import Duration, Secrets


class Auth(Section):
    """Bearer tokens. Each key takes one token, or a list so that they can be rotated."""

    ingest_token: Secrets = ()
    """May send spans."""

    read_token: Secrets = ()
    """May read the API and the dashboard."""

    admin_token: Secrets = ()
    """May also change and delete things."""


class Retention(Section):
    """How long data is kept."""

    spans: Duration = timedelta(days=30)
    runs: Duration = timedelta(days=400)
