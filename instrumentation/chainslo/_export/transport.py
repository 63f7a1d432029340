"""One OTLP/HTTP request, and what its answer means."""

import gzip
import os
from dataclasses import dataclass
from enum import Enum, auto
from urllib.parse import urlsplit

import requests
from opentelemetry import context

from chainslo._export.otlp import rejection
from chainslo._guard import warn_once
from chainslo._settings import Settings

_CONNECT_SECONDS = 3
_ANSWER_SECONDS = 10
_CA_VARIABLES = ("CHAINSLO_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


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


class Transport:
    def __init__(self, settings: Settings) -> None:
        url = urlsplit(settings.endpoint)
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        self._settings = settings
        self._session = requests.Session()
        self._session.headers.update(
            {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        )
        if settings.token is not None:
            # As `auth`, since a header would lose to an entry in ~/.netrc.
            self._session.auth = self._authorize
        self._verify: str | bool = next(filter(None, map(os.environ.get, _CA_VARIABLES)), True)
        # A proxy's loopback is not ours.
        self._session.trust_env = url.hostname not in _LOOPBACK

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._settings.token}"
        return request

    def send(self, body: bytes) -> Answer:
        # Keeps our requests out of the app's traces, if it instruments its HTTP clients.
        key = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")
        token = context.attach(context.set_value(key, True))
        try:
            response = self._session.post(
                self._settings.endpoint,
                data=gzip.compress(body, compresslevel=1),
                timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS),
                verify=self._verify,
                # A redirect turns the POST into a GET, whose 200 would pass for a receipt.
                allow_redirects=False,
            )
        except Exception as error:
            return Answer(Result.UNAVAILABLE, _describe(error))
        finally:
            context.detach(token)
        return _judge(response)

    def close(self) -> None:
        self._session.close()


def _judge(response: requests.Response) -> Answer:
    status = response.status_code
    if 200 <= status < 300:
        if "html" in response.headers.get("Content-Type", ""):
            return Answer(Result.UNAVAILABLE, "it answered with a web page; check the endpoint")
        if (reason := rejection(response.content)) is not None:
            warn_once("rejected", "the server rejected some spans (%s)", reason)
        return Answer(Result.SENT)
    if status in (400, 413, 415, 422):
        return Answer(Result.REFUSED, f"HTTP {status}")
    if status == 500:
        return Answer(Result.SUSPECT, "HTTP 500")
    if status in (401, 403):
        return Answer(Result.UNAVAILABLE, f"HTTP {status}, token refused; check CHAINSLO_TOKEN")
    if status < 500 and status not in (408, 429):
        return Answer(Result.UNAVAILABLE, f"HTTP {status}; check CHAINSLO_ENDPOINT")
    wait = response.headers.get("Retry-After", "")
    return Answer(Result.UNAVAILABLE, f"HTTP {status}", float(wait) if wait.isdecimal() else 0.0)


def _describe(error: BaseException) -> str:
    if isinstance(error, requests.Timeout):
        return "no answer in time"
    while (cause := error.__cause__ or error.__context__) is not None:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__
