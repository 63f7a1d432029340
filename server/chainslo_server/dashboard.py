"""Serves the dashboard at `/`, on threads of its own so that a slow page never delays ingest."""

import threading
from functools import partial
from typing import Any

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from chainslo_dashboard.paths import is_served
from chainslo_dashboard.sources import Sources
from chainslo_server import actions
from chainslo_server.services import Services

_THREADS = 6


class _OnFirstRequest:
    """Dash takes seconds to import, which a server that only collects should not pay."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._lock = threading.Lock()
        self._app: Any = None

    def __call__(self, environ: Any, start_response: Any) -> Any:
        with self._lock:
            if self._app is None:
                from chainslo_dashboard.app import build

                self._app = build(self._sources)
        return self._app(environ, start_response)


def mount_dashboard(app: FastAPI, services: Services) -> None:
    """Take what no route matches. A mount at `/` would turn the API's 405s into its own 404s."""
    sources = Sources(
        services.database,
        services.clock,
        services.policy,
        config_error=lambda: services.config.error,
        ingest_needs_token=lambda: bool(services.config.current.auth.ingest_token),
        links=lambda: {str(k): v for k, v in services.config.current.links.items()},
        silence=partial(actions.silence, services),
        end_silence=partial(actions.end_silence, services),
        resolve=partial(actions.resolve, services),
        send_again=partial(actions.send_again, services),
        send_test_page=partial(actions.send_test_page, services),
        give_feedback=partial(actions.give_feedback, services),
    )
    dashboard: Any = WSGIMiddleware(_OnFirstRequest(sources), workers=_THREADS)
    not_found = app.router.default

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        ours = scope["type"] == "http" and (is_served(scope["path"]) or _is_lost_reader(scope))
        await (dashboard if ours else not_found)(scope, receive, send)

    app.router.default = answer


def _is_lost_reader(scope: Scope) -> bool:
    wants_page = scope["method"] == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
    return wants_page and not scope["path"].startswith(("/api/", "/v1/"))
