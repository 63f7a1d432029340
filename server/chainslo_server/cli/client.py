"""Commands reach a running server through its API: only one process can open embedded storage."""

import os
import ssl
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import httpx
import typer

from chainslo_alerts.receivers.proxies import LOOPBACK, BadProxy, transport_for
from chainslo_server.data_folder import default_data_dir, read_admin_secret

DEFAULT_URL = "http://127.0.0.1:4318"
ERROR_EXIT_CODE = 2

UrlOption = Annotated[
    str, typer.Option("--url", envvar=["CHAINSLO_URL", "CHAINSLO_ENDPOINT"], help="The server.")
]
TokenOption = Annotated[
    str | None,
    typer.Option(
        "--token",
        envvar="CHAINSLO_API_TOKEN",
        help="A read or admin token. Default: the secret in the data folder, for a local server.",
    ),
]
DataDirOption = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        envvar="CHAINSLO_DATA_DIR",
        help="The server's data folder. Default: ~/.local/share/chainslo.",
    ),
]


def fail(message: object) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(ERROR_EXIT_CODE)


class Api:
    """Paths are relative to /api/v1. Any failure ends the command with its cause."""

    def __init__(
        self,
        url: UrlOption = DEFAULT_URL,
        token: TokenOption = None,
        data_dir: DataDirOption = None,
    ) -> None:
        self._base = _server_url(url)
        # Errors show this one, which has no password.
        self._url = str(self._base.copy_with(userinfo=b"")).rstrip("/")
        local = self._base.host in LOOPBACK
        try:
            transport = transport_for(self._url, _trusted())
        except BadProxy as error:
            fail(error)
        # The folder's secret belongs to the server on this machine, and goes nowhere else.
        if token is None and local:
            token = read_admin_secret(data_dir or default_data_dir())
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            fail("The token holds characters that no token has. Check how it was copied.")
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=httpx.Timeout(300, connect=10),
            transport=transport,
        )

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        return self._json("GET", path, params)

    def post(self, path: str, body: object = None) -> Any:
        return self._json("POST", path, None, json=body)

    def delete(
        self, path: str, body: object = None, params: Mapping[str, Any] | None = None
    ) -> Any:
        return self._json("DELETE", path, params, json=body)

    @contextmanager
    def stream(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **body: Any
    ) -> Iterator[httpx.Response]:
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            with self._client.stream(
                method, f"{str(self._base).rstrip('/')}/api/v1{path}", params=given, **body
            ) as response:
                if not response.is_success:
                    response.read()
                    fail(_cause(response))
                yield response
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fail(f"{self._url} is not trusted: {error}\nName its CA in CHAINSLO_CA_BUNDLE.")
            fail(f"No chainslo server answers at {self._url}: {error}\nStart one, or pass --url.")
        except httpx.HTTPError as error:
            fail(f"The request to {self._url} failed: {error!r}")

    def _json(self, method: str, path: str, params: Mapping[str, Any] | None, **body: Any) -> Any:
        with self.stream(method, path, params, **body) as response:
            if not response.read():
                return None
            try:
                return response.json()
            except ValueError:
                fail(f"{self._url} did not answer in JSON. Is it a chainslo server?")


def _server_url(given: str) -> httpx.URL:
    """A bad one is not quoted: any part of it may be a password, or a token in the wrong place."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(given)
        stray = url.query or url.fragment or "@" in url.path
        if url.scheme in ("http", "https") and url.host and not stray:
            return url
    fail(f"--url is not a server's URL. Write one such as {DEFAULT_URL}.")


def _trusted() -> ssl.SSLContext | bool:
    bundle = os.environ.get("CHAINSLO_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
    try:
        return ssl.create_default_context(cafile=bundle) if bundle else True
    except OSError as error:
        fail(f"Cannot read certificates from {bundle}: {error.strerror}.")


def _cause(response: httpx.Response) -> str:
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        return f"The server answered {response.status_code} {response.reason_phrase}."
    if isinstance(detail, list):
        return "\n".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in detail)
    if response.status_code in (401, 403):
        return f"{detail} Pass --token, or --data-dir for a server on this machine."
    return str(detail)
