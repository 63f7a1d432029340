"""Every HTTP request passes here. Whatever is not named below needs the read or admin token."""

from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chainslo_collector import http as otlp
from chainslo_collector.errors import Forbidden, Refusal, Unauthenticated, WrongPath
from chainslo_server.access import sign_in
from chainslo_server.access.gate import Gate, Right, require
from chainslo_server.access.origins import is_cross_site, is_expected

ROLE = "chainslo.role"
"""The scope's key for the most that the caller may do: "admin", "read" or "ingest"."""

SIGNED_IN = "chainslo.signed_in"
"""The scope's key for whether the caller has a session."""

TOKEN_KNOWN = "chainslo.token_known"
"""The scope's key for whether the role rests on a token, and not on the server being open."""

MAY_REVIEW = "chainslo.may_review"
"""The scope's key for whether the caller may give feedback."""

ACTOR = "chainslo.actor"
"""The scope's key for who the caller is, if they may act on alerts."""

_READING = ("GET", "HEAD")
_PROBES = ("/healthz", "/readyz")
_MAX_BODY_MIB = 16
_TOO_LARGE = f"The body is over {_MAX_BODY_MIB} MiB."
_ANY_SIZE = "/api/v1/restore"
# A response's own headers win. Dash starts from an inline script, and AG Grid compiles formulas.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Access:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app = app
        self._gate = gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if _is_capped(scope["path"]):
            receive = _capped(receive)
        request = Request(scope, receive)
        try:
            app = await self._admit(request)
        except Refusal as refusal:
            app = _refuse(refusal, request)
        await app(scope, receive, _with_headers(send))

    async def _admit(self, request: Request) -> ASGIApp:
        gate, headers, path = self._gate, request.headers, request.scope["path"]
        if request.method in _READING and path in _PROBES:
            return self._app
        if request.method not in _READING and is_cross_site(headers, gate.public_url):
            raise Forbidden("A page on another site may not write here.")
        if otlp.is_astray(request.method, path, headers):
            return otlp.refuse(WrongPath(), headers)
        if path in sign_in.PATHS:
            return await sign_in.answer(request, gate)

        session = gate.session_rights(request.cookies.get(sign_in.COOKIE, ""))
        rights = proven = session | gate.bearer_rights(headers.get("authorization", ""))
        needed, unlocked = _needed(request.method, path), gate.open_rights()
        if unlocked and is_expected(headers, gate.public_url):
            rights |= unlocked
        elif needed in unlocked - proven:
            raise Forbidden(
                "With no tokens set, this server answers only to its own machine. To reach it by "
                "another name or through a proxy, set auth tokens and public_url in its config."
            )
        if needed not in rights:
            require(needed, proven)
        request.scope[ROLE] = next(right.value for right in reversed(Right) if right in rights)
        request.scope[SIGNED_IN], request.scope[TOKEN_KNOWN] = bool(session), bool(proven)
        request.scope[MAY_REVIEW] = not rights.isdisjoint((Right.INGEST, Right.ADMIN))
        if Right.ADMIN in rights:
            request.scope[ACTOR] = (
                f"an admin at {request.client.host if request.client else 'no address'}"
            )
        elif Right.READ in rights & unlocked and not gate.configured():
            request.scope[ACTOR] = "the owner, on the server's machine"
        declared = headers.get("content-length", "")
        if declared.isdecimal() and _is_capped(path) and int(declared) > _MAX_BODY_MIB * 2**20:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return self._app


def _is_capped(path: str) -> bool:
    return not path.startswith(otlp.PREFIX) and path != _ANY_SIZE


def _needed(method: str, path: str) -> Right:
    if path.startswith(otlp.PREFIX) or (method, path) == ("POST", "/api/v1/feedback"):
        return Right.INGEST
    # The dashboard reads by POST, so its callbacks check `ROLE` themselves.
    return Right.ADMIN if path.startswith("/api/") and method not in _READING else Right.READ


def _refuse(refusal: Refusal, request: Request) -> Response:
    path = request.scope["path"]
    if path.startswith(otlp.PREFIX):
        return otlp.refuse(refusal, request.headers)
    if not isinstance(refusal, Unauthenticated):
        return JSONResponse({"detail": str(refusal)}, refusal.http_status)
    wants_page = "text/html" in request.headers.get("accept", "") and not path.startswith("/api/")
    if request.method in _READING and wants_page:
        asked = b"?".join(filter(None, (request.scope["raw_path"], request.scope["query_string"])))
        return RedirectResponse(f"{sign_in.SIGN_IN}?{urlencode({'next': asked})}", 303)
    return JSONResponse({"detail": str(refusal)}, 401, {"WWW-Authenticate": "Bearer"})


def _capped(receive: Receive) -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > _MAX_BODY_MIB * 2**20:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counted


def _with_headers(send: Send) -> Send:
    async def sent(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return sent
