"""One HTTP request to a receiver, with errors that are safe to show."""

import json
import logging
import re
import ssl
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache

import httpx

from chainslo_alerts.receivers.base import Undelivered

# It logs each URL that it calls, and a receiver's URL is a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)

_TIMEOUT_SECONDS = 10
_LONGEST_RETRY_AFTER = 3600
# These fault the message. Any other status may be a proxy's, during a deploy.
BAD_MESSAGE = (400, 410, 413, 415, 422)


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def post(
    url: str,
    body: bytes,
    now: datetime,
    headers: Mapping[str, str] | None = None,
    refusals: Collection[int] = BAD_MESSAGE,
) -> None:
    _request(
        "POST", url, body, {"Content-Type": "application/json", **(headers or {})}, now, refusals
    )


def get(url: str, now: datetime) -> None:
    _request("GET", url, None, {}, now, ())


def _request(
    method: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    now: datetime,
    refusals: Collection[int],
) -> None:
    try:
        local = httpx.URL(url).host in ("127.0.0.1", "::1", "localhost")
        with (
            httpx.Client(
                timeout=_TIMEOUT_SECONDS,
                verify=_tls(),
                trust_env=not local,
                headers={"User-Agent": "chainslo"},
            ) as client,
            client.stream(method, url, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise Undelivered(
                    _refusal(response),
                    refused=response.status_code in refusals,
                    retry_after=retry_after(response.headers.get("Retry-After", ""), now),
                )
    except httpx.TimeoutException:
        raise Undelivered(f"No answer within {_TIMEOUT_SECONDS} seconds.") from None
    except httpx.ConnectError as error:
        raise Undelivered(f"Cannot connect: {error}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Undelivered(f"The request failed with {type(error).__name__}.") from None


def retry_after(header: str, now: datetime) -> timedelta | None:
    """Read either form of the header: seconds, or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
        seconds = float(header)
    else:
        try:
            moment = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
    return timedelta(seconds=min(max(seconds, 0), _LONGEST_RETRY_AFTER))


def _refusal(response: httpx.Response) -> str:
    """Quote the body only if it is a bare code like Slack's: error pages echo the address."""
    status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
    start = next(response.iter_bytes(), b"").strip()
    is_code = re.fullmatch(rb"[a-z]+(_[a-z]+){1,5}", start) and start not in response.url.raw_path
    return f"HTTP {status}: {start.decode()}." if is_code else f"HTTP {status}."


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
