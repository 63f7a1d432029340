"""The HTTP application: OTLP, the API and the dashboard on one port."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from chainslo_analysis.questions.errors import BadQuestion, NotAllowed, NotFound
from chainslo_collector.http import PREFIX, OtlpApp
from chainslo_collector.intake import Intake
from chainslo_server.access.gate import Gate
from chainslo_server.access.middleware import Access
from chainslo_server.access.people import People
from chainslo_server.api import alerts, audit, data, feedback, metrics, reports, runs, sql
from chainslo_server.api.dependencies import Bearer
from chainslo_server.api.health import health_router
from chainslo_server.dashboard import mount_dashboard
from chainslo_server.options import Role
from chainslo_server.services import Services
from chainslo_storage.errors import NOT_ENOUGH_SPACE, StorageError

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_API_ROUTERS: list[APIRouter] = [
    alerts.router,
    audit.router,
    data.router,
    reports.router,
    runs.router,
    sql.router,
]


def build_app(
    services: Services, roles: frozenset[Role], gate: Gate, intake: Intake | None
) -> ASGIApp:
    app = FastAPI(
        title="chainslo",
        version=version("chainslo"),
        openapi_url="/api/v1/openapi.json" if Role.WEB in roles else None,
        # FastAPI's viewers load their scripts from other origins.
        docs_url=None,
        redoc_url=None,
    )
    app.state.services = services
    app.add_exception_handler(StorageError, _storage_down)
    app.add_exception_handler(BadQuestion, _bad_question)
    # These are served in every role.
    app.include_router(health_router(intake.committer if intake else None))
    app.include_router(metrics.router)
    if intake or Role.WEB in roles:
        app.include_router(feedback.router, prefix="/api/v1", dependencies=[Bearer])
    if Role.WEB in roles:
        _add_web(app, services)
    otlp = OtlpApp(intake)

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        # By the same test as in `Access`, so that the ingest token reaches nothing else.
        await (otlp if scope["path"].startswith(PREFIX) else app)(scope, receive, send)

    return Access(either, gate, People(gate, services.database, services.clock))


def _add_web(app: FastAPI, services: Services) -> None:
    for router in _API_ROUTERS:
        app.include_router(router, prefix="/api/v1", dependencies=[Bearer])
    # Or the dashboard would answer, with a page and a 200.
    app.router.add_route("/api/{rest:path}", _no_such_route, _METHODS, include_in_schema=False)
    mount_dashboard(app, services)


async def _no_such_route(request: Request) -> JSONResponse:
    asked = f"{request.method} {request.scope['path']}"
    return JSONResponse({"detail": f"There is no {asked}. See /api/v1/openapi.json."}, 404)


def _bad_question(request: Request, error: Exception) -> JSONResponse:
    status = 404 if isinstance(error, NotFound) else 403 if isinstance(error, NotAllowed) else 400
    return JSONResponse({"detail": str(error)}, status)


def _storage_down(request: Request, error: Exception) -> JSONResponse:
    is_full = isinstance(error, StorageError) and error.code == NOT_ENOUGH_SPACE
    advice = " To make room, stop the server and run `chainslo free-space`." * is_full
    return JSONResponse(
        {"detail": f"Storage is unavailable: {error}{advice}"}, 503, {"Retry-After": "5"}
    )
