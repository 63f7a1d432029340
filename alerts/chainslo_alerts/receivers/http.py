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

from chainslo_alerts.receivers.base import Undelivered, within
from chainslo_alerts.receivers.proxies import BadProxy, transport_for

# It logs each URL that it calls, and a receiver's URL is a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)

_TIMEOUT_SECONDS = 10
_LONGEST_RETRY_AFTER = 3600
# These fault the message. Any other status may be a proxy's, during a deploy.
BAD_MESSAGE = (400, 410, 413, 415, 422)
# A gateway may have passed the request on before it gave up.
_GATEWAY_GAVE_UP = (502, 504)
_DISTRUST = (400, 401, 403)


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def post(
    url: str,
    body: bytes,
    now: datetime,
    headers: Mapping[str, str] | None = None,
    refusals: Collection[int] = BAD_MESSAGE,
) -> datetime | None:
    """Return the time on the receiver's clock, if its answer gives it."""
    sent = httpx.Headers({"Content-Type": "application/json"})
    sent.update(headers)
    return _request("POST", url, body, sent, now, refusals)


def get(url: str, now: datetime) -> None:
    _request("GET", url, None, {}, now, ())


def _request(
    method: str,
    url: str,
    body: bytes | None,
    headers: Mapping[str, str],
    now: datetime,
    refusals: Collection[int],
) -> datetime | None:
    def exchange() -> datetime | None:
        with client.stream(method, url, content=body, headers=headers) as response:
            their_now = _date(response.headers.get("Date", ""))
            if not response.is_success:
                raise Undelivered(
                    _refusal(response),
                    refused=response.status_code in refusals,
                    maybe_arrived=response.status_code in _GATEWAY_GAVE_UP,
                    retry_after=retry_after(response.headers.get("Retry-After", ""), now),
                    their_now=their_now if response.status_code in _DISTRUST else None,
                )
            return their_now

    # A connection that is never made times out first, and so is known to have carried nothing.
    timeout = httpx.Timeout(2 * _TIMEOUT_SECONDS, connect=_TIMEOUT_SECONDS * 0.8)
    try:
        with httpx.Client(
            transport=transport_for(url, _tls()),
            timeout=timeout,
            headers={"User-Agent": "chainslo"},
        ) as client:
            return within(_TIMEOUT_SECONDS, exchange)
    except BadProxy as error:
        raise Undelivered(str(error)) from None
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        cause = str(error).replace(f"'{httpx.URL(url).host}'", "its host")
        raise Undelivered(f"Cannot connect: {cause}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = f"The request failed with {type(error).__name__}."
        raise Undelivered(reason, maybe_arrived=True) from None


def retry_after(header: str, now: datetime) -> timedelta | None:
    """Read either form of the header: seconds, or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
        seconds = float(header)
    elif moment := _date(header):
        seconds = (moment - now).total_seconds()
    else:
        return None
    return timedelta(seconds=min(max(seconds, 0), _LONGEST_RETRY_AFTER))


def _date(header: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _refusal(response: httpx.Response) -> str:
    """Quote the body only if it is a bare code like Slack's: error pages echo the address."""
    status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
    start = next(response.iter_bytes(), b"").strip()
    is_code = re.fullmatch(rb"[a-z]+(_[a-z]+){1,5}", start) and start not in response.url.raw_path
    return f"HTTP {status}: {start.decode()}." if is_code else f"HTTP {status}."


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
