"""Every HTTP request passes here. Whatever is not named below needs the read or admin token."""

import re
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chainslo_collector import http as otlp
from chainslo_collector.errors import (
    RETRY_AFTER_SECONDS,
    Forbidden,
    Refusal,
    Unauthenticated,
    WrongPath,
)
from chainslo_server.access import sign_in
from chainslo_server.access.caller import Caller, Right
from chainslo_server.access.gate import Gate, require, team_of
from chainslo_server.access.origins import is_cross_site, is_expected
from chainslo_server.access.people import People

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

CALLER = "chainslo.caller"
"""The scope's key for the `Caller`."""

_OF_MEMBERS = re.compile(r"/api/v1/(feedback|silences(/[^/]+)?|alerts/[^/]+/(resolve|send-again))")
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
    def __init__(self, app: ASGIApp, gate: Gate, people: People) -> None:
        self._people = people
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
            return await sign_in.answer(request, gate, self._people)

        caller, has_session = await self._identify(request)
        rights = proven = caller.rights
        needed, unlocked = _needed(request.method, path), gate.open_rights()
        is_acting = request.method not in _READING and _OF_MEMBERS.fullmatch(path)
        if caller.own and is_acting:
            needed = Right.READ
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
        request.scope[SIGNED_IN], request.scope[TOKEN_KNOWN] = has_session, bool(proven)
        request.scope[CALLER], request.scope[otlp.TEAM] = caller, team_of(caller.sight)
        request.scope[MAY_REVIEW] = bool(caller.own or rights & {Right.INGEST, Right.ADMIN})
        if caller.is_person and (caller.own or Right.ADMIN in rights):
            request.scope[ACTOR] = caller.name
        elif Right.ADMIN in rights:
            request.scope[ACTOR] = f"{caller.name}, at {sign_in.address_of(request)}"
        elif Right.READ in rights & unlocked and not gate.configured():
            request.scope[ACTOR] = "the owner, on the server's machine"
        declared = headers.get("content-length", "")
        if declared.isdecimal() and _is_capped(path) and int(declared) > _MAX_BODY_MIB * 2**20:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return self._app

    async def _identify(self, request: Request) -> tuple[Caller, bool]:
        """Return the caller, and whether that is by a session. A token comes first."""
        gate, address, cookies = self._gate, sign_in.address_of(request), request.cookies
        if caller := await gate.by_bearer(request.headers.get("authorization", ""), address):
            return caller, False
        caller = await self._people.by_session(cookies.get(sign_in.PERSON_COOKIE, ""))
        caller = caller or await gate.by_session(cookies.get(sign_in.COOKIE, ""), address)
        return caller, bool(caller)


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
    wants_page = "text/html" in request.headers.get("accept", "") and not path.startswith("/api/")
    if refusal.retry and wants_page:
        return sign_in.problem_page(str(refusal), refusal.http_status)
    if not isinstance(refusal, Unauthenticated):
        later = {"Retry-After": str(RETRY_AFTER_SECONDS)} if refusal.retry else None
        return JSONResponse({"detail": str(refusal)}, refusal.http_status, later)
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
