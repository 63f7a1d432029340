"""What a provider's exception says of its cause, beyond its class."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

# A code is one word. Anything else may be a message, which is content.
_CODE = re.compile(r"[A-Za-z][A-Za-z_.-]{2,63}")
# Anthropic, Bedrock and Gemini give an overflow the code of any bad request.
_OVERFLOW = re.compile(
    r"(?:prompt|input) is too long|exceeds the maximum number of tokens", re.IGNORECASE
)


def http_status_of(error: BaseException) -> int | None:
    with suppress(Exception):  # these may be properties of any kind
        response = getattr(error, "response", None)
        if isinstance(response, dict):  # botocore
            candidates = [response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
        else:
            candidates = [getattr(response, "status_code", None)]
        candidates += [getattr(error, name, None) for name in ("status_code", "status", "code")]
        for status in candidates:
            if isinstance(status, int) and 400 <= status < 600:
                return int(status)
    return None


def code_of(error: BaseException) -> str | None:
    """Only an HTTP client's error has one: the `code` of any other may be the user's data."""
    with suppress(Exception):
        status, body = http_status_of(error), getattr(error, "body", None)
        if status is None and not isinstance(body, Mapping):
            return None
        if status == 400 and _OVERFLOW.search(str(error)):
            return "context_length_exceeded"
        body = _member(body, "error") or body
        candidates = (
            getattr(error, "code", None),
            _member(body, "code"),
            _member(_member(getattr(error, "response", None), "Error"), "Code"),  # botocore
            getattr(error, "status", None),  # Google
            _member(body, "type"),
        )
        return next(filter(None, map(as_code, candidates)), None)
    return None


def as_code(value: object) -> str | None:
    return value if isinstance(value, str) and _CODE.fullmatch(value) else None


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, Mapping) else None
