"""One OTLP/HTTP request, and what its answer means."""

import gzip
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from chainslo._export.credentials import address_of
from chainslo._judging.vocabulary import SENT_AT_HEADER
from chainslo._settings import Settings

_CONNECT_SECONDS = 3
_ANSWER_SECONDS = 10
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The first cause in the server's answer, up to any quotation, which could be a user's text.
_CAUSE = re.compile(r"\d+ rejected: ([^;'\"]{1,120})")


class Result(Enum):
    SENT = auto()
    UNAVAILABLE = auto()
    """Nothing is wrong with the request, so it is kept."""
    SUSPECT = auto()
    """The server broke on it, which may or may not be the request's fault."""
    REFUSED = auto()
    """The request will never be taken."""


@dataclass(frozen=True)
class Answer:
    result: Result
    problem: str = ""
    retry_after: float = 0.0
    rejected: int = 0
    """How many spans the server left out of a request that it took."""


class Transport:
    def __init__(self, settings: Settings) -> None:
        self.address = address_of(settings)
        self._settings = settings
        self._session = requests.Session()
        self._session.headers.update(
            {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        )
        if settings.token is not None:
            # As `auth`, since a header would lose to an entry in ~/.netrc.
            self._session.auth = self._authorize
        # A proxy's loopback is not ours.
        self._session.trust_env = urlsplit(settings.endpoint).hostname not in _LOOPBACK

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._settings.token}"
        return request

    def send(self, body: bytes) -> Answer:
        try:
            response = self._session.post(
                self._settings.endpoint,
                data=gzip.compress(body, compresslevel=1),
                headers={SENT_AT_HEADER: f"{time.time():.3f}"},
                timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS),
                verify=self._settings.ca_bundle or True,
                # A redirect turns the POST into a GET, whose 200 would pass for a receipt.
                allow_redirects=False,
            )
        except Exception as error:
            return Answer(Result.UNAVAILABLE, _describe(error))
        return _judge(response)

    def close(self) -> None:
        self._session.close()


def _judge(response: requests.Response) -> Answer:
    status = response.status_code
    if 200 <= status < 300:
        if "html" in response.headers.get("Content-Type", ""):
            return Answer(Result.UNAVAILABLE, "it answered with a web page; check the endpoint")
        with suppress(DecodeError):
            partial = ExportTraceServiceResponse.FromString(response.content).partial_success
            if partial.rejected_spans > 0:
                cause = _rejection(partial.error_message, response.headers.get("Date", ""))
                return Answer(Result.SENT, cause, rejected=partial.rejected_spans)
        return Answer(Result.SENT)
    if status in (400, 413, 415, 422):
        return Answer(Result.REFUSED, f"HTTP {status}")
    if status == 500:
        return Answer(Result.SUSPECT, "HTTP 500")
    if status in (401, 403):
        return Answer(Result.UNAVAILABLE, f"HTTP {status}, token refused; check CHAINSLO_TOKEN")
    if status < 500 and status not in (408, 429):
        path = urlsplit(response.url).path
        return Answer(Result.UNAVAILABLE, f"HTTP {status} at {path}; check CHAINSLO_ENDPOINT")
    wait = response.headers.get("Retry-After", "")
    return Answer(Result.UNAVAILABLE, f"HTTP {status}", float(wait) if wait.isdecimal() else 0.0)


def _rejection(message: str, server_date: str) -> str:
    cause = "the server rejected them"
    if match := _CAUSE.match(message):
        cause += f": {match[1].strip()}"
    with suppress(ValueError):
        hours = (time.time() - parsedate_to_datetime(server_date).timestamp()) / 3600
        if abs(hours) >= 2:
            way = "ahead" if hours > 0 else "behind"
            return f"the agent's clock is {abs(hours):,.0f} hours {way}, and {cause}"
    return cause


def _describe(error: BaseException) -> str:
    if isinstance(error, requests.Timeout):
        return "no answer in time"
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__
