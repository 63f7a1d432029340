"""`chainslo doctor`: whether an agent that is started from here would reach its server."""

import os
import tempfile
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlsplit

import requests

from chainslo import _settings
from chainslo._frameworks.kit.adapter import version_of
from chainslo._frameworks.supported import Adapter
from chainslo._judging.vocabulary import CLOCKS_AGREE_SECONDS
from chainslo._settings import Settings

_USAGE = """usage: chainslo doctor

Checks the endpoint, TLS, token, clock, spool and frameworks, by the CHAINSLO_* variables.
Run it where the agent runs. It exits with 1 if anything needs changing."""


class Diagnostic(NamedTuple):
    subject: str
    is_fine: bool
    text: str


def main(arguments: list[str]) -> int:
    if arguments:
        print(_USAGE)
        return 0 if arguments[0] in ("-h", "--help") else 2
    results = list(_examine())
    for each in results:
        print(f"{'ok ' if each.is_fine else 'FIX'}  {each.subject}: {each.text}")
    return 0 if all(each.is_fine for each in results) else 1


def _examine() -> Iterator[Diagnostic]:
    if _settings.disabled(os.environ):
        yield Diagnostic("switch", False, "CHAINSLO_DISABLED turns chainslo off. Unset it.")
    try:
        settings = _settings.load({})
    except _settings.BadEndpoint as error:
        yield Diagnostic("endpoint", False, f"{error}.")
    else:
        yield from _server(settings)
        yield _spool(settings)
    yield from _frameworks()


def _server(settings: Settings) -> Iterator[Diagnostic]:
    url = urlsplit(settings.endpoint)
    where = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    headers = {"Content-Type": "application/x-protobuf"}
    if settings.token:
        headers["Authorization"] = f"Bearer {settings.token}"
    try:
        answer = requests.post(
            settings.endpoint,
            data=b"",
            headers=headers,
            timeout=10,
            verify=settings.ca_bundle or True,
            allow_redirects=False,
        )
    except requests.exceptions.SSLError:
        advice = (
            "Set CHAINSLO_CA_BUNDLE to its authority's PEM file, or use http:// if it has no TLS."
        )
        yield Diagnostic("TLS", False, f"{where} has no certificate that is trusted here. {advice}")
        return
    except requests.RequestException as error:
        advice = "Start `chainslo serve`, or set CHAINSLO_ENDPOINT. Check any proxy and NO_PROXY."
        yield Diagnostic(
            "endpoint", False, f"{where} does not answer ({type(error).__name__}). {advice}"
        )
        return
    except OSError:
        yield Diagnostic("TLS", False, "The CA bundle cannot be read. Check CHAINSLO_CA_BUNDLE.")
        return
    yield from _answer(answer, where, has_token=bool(settings.token))
    if url.scheme == "https":
        yield Diagnostic("TLS", True, "The certificate is trusted.")
    if date := answer.headers.get("Date"):
        yield _clock(time.time() - parsedate_to_datetime(date).timestamp())


def _answer(answer: requests.Response, where: str, *, has_token: bool) -> Iterator[Diagnostic]:
    status, is_otlp = answer.status_code, "protobuf" in answer.headers.get("Content-Type", "")
    if not is_otlp or status not in (200, 401, 403):
        advice = (
            "Try again soon."
            if is_otlp and status >= 500
            else "Set CHAINSLO_ENDPOINT to the server's address, with no path."
        )
        yield Diagnostic("endpoint", False, f"{where} takes no spans (HTTP {status}). {advice}")
        return
    yield Diagnostic("endpoint", True, f"{where} answers.")
    if status == 200:
        yield Diagnostic("token", True, "It is accepted." if has_token else "None is needed.")
    else:
        problem = "It is refused." if has_token else "The server wants one."
        yield Diagnostic("token", False, f"{problem} Set CHAINSLO_TOKEN to its auth.ingest_token.")


def _clock(ahead: float) -> Diagnostic:
    if abs(ahead) <= CLOCKS_AGREE_SECONDS:
        return Diagnostic("clock", True, "It agrees with the server's.")
    how = f"{abs(ahead):,.0f} seconds {'ahead of' if ahead > 0 else 'behind'} the server's"
    return Diagnostic("clock", False, f"It is {how}, so runs show wrong times. Turn on NTP.")


def _spool(settings: Settings) -> Diagnostic:
    folder = settings.spool_dir
    if not settings.spool_max_mb:
        return Diagnostic("spool", True, "It is off, so a long outage of the server loses spans.")
    try:
        # In the nearest folder that exists, so that this leaves nothing behind.
        with tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())):
            return Diagnostic("spool", True, f"{folder} can be written.")
    except OSError as error:
        return Diagnostic("spool", False, f"{folder}: {error.strerror}. Set CHAINSLO_SPOOL_DIR.")


def _frameworks() -> Iterator[Diagnostic]:
    for adapter in Adapter.all:
        package, _, oldest = (adapter.oldest or "").partition(" ")
        if package and (version := version_of(package)):
            if adapter.supports(version):
                yield Diagnostic(package, True, f"{version} is supported.")
            else:
                yield Diagnostic(
                    package, False, f"{version} is too old. Install {oldest} or later."
                )
