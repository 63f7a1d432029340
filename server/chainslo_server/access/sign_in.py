"""The pages that trade a token for a session cookie, and take it back."""

import asyncio
from html import escape
from importlib.resources import files
from string import Template
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from chainslo_collector.errors import TooLarge, TooSlow, WrongMethod
from chainslo_server.access.gate import SESSION_LIFETIME, Gate, Right
from chainslo_server.access.origins import is_https

SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"
PATHS = (SIGN_IN, SIGN_OUT)
COOKIE = "chainslo_session"

_MAX_FORM_BYTES = 32 * 2**10
_MAX_FORM_SECONDS = 10
_PAGE = Template((files(__package__) / "page.html").read_text(encoding="utf-8"))
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_SIGN_IN_FORM = Template("""
<form method="post" action="/sign-in">
  <input type="hidden" name="next" value="$next">
  <input name="username" value="chainslo" autocomplete="username" hidden>
  <label for="token">Token</label>
  <input id="token" name="token" type="password" autocomplete="current-password"
         aria-describedby="hint" required autofocus>
  $problem
  <button>Sign in</button>
</form>
<p id="hint">$hint</p>
""")
_SIGN_OUT_FORM = """
<form method="post" action="/sign-out"><button autofocus>Sign out</button></form>
<p><a href="/">Back to the dashboard</a></p>
"""


async def answer(request: Request, gate: Gate) -> Response:
    signing_in = request.scope["path"] == SIGN_IN
    if request.method in ("GET", "HEAD"):
        if signing_in:
            return _sign_in_page(gate, request.query_params.get("next", "/"))
        return _page("Sign out", _SIGN_OUT_FORM)
    if request.method != "POST":
        raise WrongMethod("This page takes GET and POST.")
    if signing_in:
        return _sign_in(request, gate, await _form(request))
    response = RedirectResponse("/" if Right.READ in gate.open_rights() else SIGN_IN, 303)
    response.delete_cookie(COOKIE, httponly=True, secure=is_https(request))
    return response


def _sign_in(request: Request, gate: Gate, form: dict[str, str]) -> Response:
    token, asked = form.get("token", ""), form.get("next", "/")
    rights = gate.token_rights(token)
    if not rights:
        return _sign_in_page(gate, asked, "This server does not know that token.", 401)
    if Right.READ not in rights:
        return _sign_in_page(gate, asked, "That is the ingest token, which only sends spans.", 403)
    response = RedirectResponse(_on_this_site(asked), 303)
    response.set_cookie(
        COOKIE,
        gate.start_session(token),
        max_age=int(SESSION_LIFETIME.total_seconds()),
        httponly=True,
        secure=is_https(request),
        # Strict would ask again at every link in an alert.
        samesite="lax",
    )
    return response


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
    form = _SIGN_IN_FORM.substitute(
        next=escape(_on_this_site(asked)),
        problem=problem and f'<p role="alert">{problem}</p>',
        hint=hint,
    )
    return _page("Sign in", form, status)


def _page(title: str, content: str, status: int = 200) -> Response:
    page = _PAGE.substitute(title=title, content=content)
    return HTMLResponse(page, status, {"Content-Security-Policy": _POLICY})
