"""Stands in for the token and the endpoint's password, where those must not be seen."""

import functools
import hashlib
from urllib.parse import urlsplit

from chainslo._settings import Settings

# Some tens of milliseconds: once for us, and for each guess at a weak token.
_ROUNDS = 200_000


def address_of(settings: Settings) -> str:
    """The endpoint without its user, password and query."""
    url = urlsplit(settings.endpoint)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def secret_of(settings: Settings) -> bytes:
    """The same in every process that has the same credentials, whatever it calls the server."""
    url = urlsplit(settings.endpoint)
    return _stretched(f"{settings.token or ''}\n{url.netloc.rpartition('@')[0]}\n{url.query}")


@functools.lru_cache(8)
def _stretched(credentials: str) -> bytes:
    """Spool folders are named after this, so it must never change."""
    rounds = _ROUNDS if credentials.strip() else 1
    return hashlib.pbkdf2_hmac("sha256", credentials.encode(errors="replace"), b"chainslo", rounds)
