"""The pages that trade a token, or the identity provider's word, for a session cookie."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from html import escape
from importlib.resources import files
from string import Template
from typing import TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from chainslo_analysis.text.wording import counted
from chainslo_collector.errors import Overloaded, TooLarge, TooSlow, WrongMethod
from chainslo_server.access.caller import Right
from chainslo_server.access.gate import SESSION_LIFETIME, Gate
from chainslo_server.access.origins import is_https
from chainslo_server.access.people import FLOW_LIFETIME, People
from chainslo_server.access.provider import (
    Flow,
    ProviderDown,
    ProviderRefused,
    authorization_url,
    identify,
)
from chainslo_server.config.auth_and_retention import Oidc

SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"
_TO_PROVIDER, _CALLBACK = "/sign-in/provider", "/sign-in/callback"
PATHS = (SIGN_IN, SIGN_OUT, _TO_PROVIDER, _CALLBACK)
COOKIE, PERSON_COOKIE, _FLOW_COOKIE = "chainslo_session", "chainslo_person", "chainslo_flow_"

_log = logging.getLogger(__name__)
_Answer = TypeVar("_Answer")
# Their own, so that a provider that hangs takes none from the API.
_PROVIDER_THREADS = ThreadPoolExecutor(8, thread_name_prefix="chainslo-provider")
# It has to fit in a cookie.
_LONGEST_LINK = 2000
_MAX_FORM_BYTES = 32 * 2**10
_MAX_FORM_SECONDS = 10
_PAGE = Template((files(__package__) / "page.html").read_text(encoding="utf-8"))
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_SIGN_IN_FORM = Template("""
$problem
$provider
<form method="post" action="/sign-in">
  <input type="hidden" name="next" value="$next">
  <input name="username" value="chainslo" autocomplete="username" hidden>
  <label for="token">Token</label>
  <input id="token" name="token" type="password" autocomplete="current-password"
         aria-describedby="hint" required $focus>
  <button>Sign in</button>
</form>
<p id="hint">$hint</p>
""")
_SIGN_OUT_FORM = """
<form method="post" action="/sign-out"><button autofocus>Sign out</button></form>
<p><a href="/">Back to the dashboard</a></p>
"""


async def answer(request: Request, gate: Gate, people: People) -> Response:
    path, is_read = request.scope["path"], request.method in ("GET", "HEAD")
    asked = _on_this_site(request.query_params.get("next", "/"))
    if path in (_TO_PROVIDER, _CALLBACK):
        if gate.oidc is None:
            return _sign_in_page(gate, asked, "This server has no identity provider.", 404)
        if path == _TO_PROVIDER:
            return await _leave_for_provider(request, gate, people, gate.oidc, asked)
        return await _return_from_provider(request, gate, people, gate.oidc)
    if is_read:
        return _sign_in_page(gate, asked) if path == SIGN_IN else _page("Sign out", _SIGN_OUT_FORM)
    if request.method != "POST":
        raise WrongMethod("This page takes GET and POST.")
    if path == SIGN_IN:
        return await _sign_in(request, gate, await _form(request))
    await people.end_session(request.cookies.get(PERSON_COOKIE, ""))
    response = RedirectResponse("/" if Right.READ in gate.open_rights() else SIGN_IN, 303)
    _forget_sessions(request, response)
    return response


def address_of(request: Request) -> str:
    return request.client.host if request.client else "no address"


def problem_page(problem: str, status: int) -> Response:
    return _page("Not now", f'<p role="alert">{escape(problem)}</p>', status)


async def _sign_in(request: Request, gate: Gate, form: dict[str, str]) -> Response:
    token, asked = form.get("token", ""), form.get("next", "/")
    try:
        rights = (await gate.by_token(token, address_of(request))).rights
    except Overloaded as refusal:
        return _sign_in_page(gate, asked, str(refusal), 429)
    if not rights:
        return _sign_in_page(gate, asked, "This server does not know that token.", 401)
    if Right.READ not in rights:
        return _sign_in_page(gate, asked, "That is the ingest token, which only sends spans.", 403)
    response = RedirectResponse(_on_this_site(asked), 303)
    _forget_sessions(request, response)
    _set_cookie(request, response, COOKIE, gate.start_session(token), SESSION_LIFETIME)
    return response


async def _leave_for_provider(
    request: Request, gate: Gate, people: People, oidc: Oidc, asked: str
) -> Response:
    here = f"{'https' if is_https(request) else 'http'}://{request.url.netloc}"
    own = gate.public_url or here
    # The cookie must be set under the name that the provider sends the browser back to.
    if urlsplit(own).hostname != request.url.hostname and "moved" not in request.query_params:
        return RedirectResponse(
            f"{own}{_TO_PROVIDER}?{urlencode({'next': asked, 'moved': 1})}", 303
        )
    state, nonce, verifier = (secrets.token_urlsafe(size) for size in (16, 16, 48))
    flow = Flow(
        state, nonce, verifier, own + _CALLBACK, asked if len(asked) < _LONGEST_LINK else "/"
    )
    try:
        response = RedirectResponse(await _ask_provider(authorization_url, oidc, flow), 303)
    except (ProviderDown, ProviderRefused) as error:
        return _provider_problem(gate, asked, error)
    # One for each flow, since several tabs may each begin one.
    _set_cookie(
        request, response, _FLOW_COOKIE + state, people.seal_flow(flow), FLOW_LIFETIME, _CALLBACK
    )
    return response


async def _return_from_provider(
    request: Request, gate: Gate, people: People, oidc: Oidc
) -> Response:
    said = request.query_params
    flow = people.open_flow(request.cookies.get(_FLOW_COOKIE + said.get("state", ""), ""))
    if flow is None or flow.state != said.get("state"):
        problem = "This sign-in did not begin in this browser, took too long, or was used already."
        response = _sign_in_page(gate, "/", problem, 400)
    else:
        response = await _finish(request, gate, people, oidc, flow)
        response.delete_cookie(
            _FLOW_COOKIE + flow.state, _CALLBACK, httponly=True, secure=is_https(request)
        )
    if response.status_code in (400, 401):
        await gate.throttle.check(address_of(request), request.url.query, is_right=False)
    return response


async def _finish(request: Request, gate: Gate, people: People, oidc: Oidc, flow: Flow) -> Response:
    said = request.query_params
    try:
        if "code" not in said:
            raise ProviderRefused(
                f"The provider refused the sign-in: {said.get('error', '')[:80]}."
            )
        person = await _ask_provider(identify, oidc, flow, said["code"])
    except (ProviderDown, ProviderRefused) as error:
        return _provider_problem(gate, flow.next, error)
    if not gate.as_person(*person):
        problem = (
            f"You are {person.name}, and none of your groups has access here. An admin can add "
            f"one to a team. The claim {oidc.groups_claim} named "
            f"{counted(len(person.groups), 'group')}."
        )
        return _sign_in_page(gate, flow.next, problem, 403)
    response, lifetime = RedirectResponse(flow.next, 303), oidc.session_lifetime
    _forget_sessions(request, response)
    _set_cookie(request, response, PERSON_COOKIE, people.start_session(person, lifetime), lifetime)
    return response


async def _ask_provider(ask: Callable[..., _Answer], *arguments: object) -> _Answer:
    return await asyncio.wrap_future(_PROVIDER_THREADS.submit(ask, *arguments))


def _provider_problem(gate: Gate, asked: str, error: ProviderDown | ProviderRefused) -> Response:
    _log.warning("A sign-in through the identity provider failed: %r", str(error))
    if isinstance(error, ProviderRefused):
        return _sign_in_page(gate, asked, str(error), 401)
    problem = f"The identity provider is not working. {error} Tokens still work."
    return _sign_in_page(gate, asked, problem, 502)


def _set_cookie(
    request: Request,
    response: Response,
    name: str,
    value: str,
    lifetime: timedelta,
    path: str = "/",
) -> None:
    seconds, secure = int(lifetime.total_seconds()), is_https(request)
    # Strict would ask again at every link in an alert.
    response.set_cookie(
        name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax"
    )


def _forget_sessions(request: Request, response: Response) -> None:
    for name in request.cookies.keys() & {COOKIE, PERSON_COOKIE}:
        response.delete_cookie(name, httponly=True, secure=is_https(request))


def _on_this_site(link: str) -> str:
    """Browsers read `//host` as another site, also with backslashes or tabs mixed in."""
    local = link.startswith("/") and link[1:2] not in ("/", "\\") and link.isprintable()
    return link if local and link.partition("?")[0] not in PATHS else "/"


async def _form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async with asyncio.timeout(_MAX_FORM_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > _MAX_FORM_BYTES:
                    raise TooLarge("The form is too large.")
    except (TimeoutError, ClientDisconnect):
        raise TooSlow("The form did not arrive whole.") from None
    return dict(parse_qsl(body.decode(errors="replace")))


def _sign_in_page(gate: Gate, asked: str, problem: str = "", status: int = 200) -> Response:
    if Right.READ not in gate.open_rights():
        hint = "Use this server's read token, or its admin token to change things as well."
    elif Right.ADMIN in gate.configured():
        hint = "Reading needs no token here. Use the admin token to change things."
    else:
        hint = (
            "To change things, use the token in the server's data folder, in the file admin-token."
        )
    provider = ""
    if gate.oidc:
        link = escape(f"{_TO_PROVIDER}?{urlencode({'next': _on_this_site(asked)})}")
        host = escape(urlsplit(gate.oidc.issuer).hostname or "")
        provider = f'<a class="provider" href="{link}">Sign in with {host}</a>'
    form = _SIGN_IN_FORM.substitute(
        next=escape(_on_this_site(asked)),
        problem=problem and f'<p role="alert">{escape(problem)}</p>',
        provider=provider,
        hint=hint,
        focus="" if provider else "autofocus",
    )
    return _page("Sign in", form, status)


def _page(title: str, content: str, status: int = 200) -> Response:
    page = _PAGE.substitute(title=title, content=content)
    return HTMLResponse(page, status, {"Content-Security-Policy": _POLICY})
