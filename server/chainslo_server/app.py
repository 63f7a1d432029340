"""The HTTP application: OTLP, the API and the dashboard on one port."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse

from chainslo_collector.committer import Committer
from chainslo_collector.http import otlp_router
from chainslo_server.api import alerts, data, metrics, reports, runs
from chainslo_server.api.health import health_router
from chainslo_server.services import Services
from chainslo_storage.errors import StorageError

_API_ROUTERS: list[APIRouter] = [
    alerts.router,
    data.router,
    reports.router,
    runs.router,
]


def build_app(services: Services, committer: Committer) -> FastAPI:
    app = FastAPI(
        title="chainslo",
        version=version("chainslo"),
        openapi_url="/api/v1/openapi.json",
        # FastAPI's viewers load their scripts from other origins.
        docs_url=None,
        redoc_url=None,
    )
    app.state.services = services
    app.add_exception_handler(StorageError, _storage_down)
    app.include_router(
        otlp_router(committer, lambda: services.config.current.store_content, services.clock)
    )
    app.include_router(health_router(committer))
    app.include_router(metrics.router)
    for router in _API_ROUTERS:
        app.include_router(router, prefix="/api/v1")
    return app


def _storage_down(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": f"Storage is unavailable: {error}"}, 503, {"Retry-After": "5"})
