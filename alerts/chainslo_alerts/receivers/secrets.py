"""A webhook's signing secret, as Standard Webhooks writes it."""

from base64 import b64decode

SECRET_PREFIX = "whsec_"


def signing_key(secret: str) -> bytes:
    """Raise ValueError if a secret has the specification's prefix and is not base64 after it."""
    if not secret.startswith(SECRET_PREFIX):
        return secret.encode()
    encoded = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
