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
from chainslo_server.access.caller import Caller
from chainslo_server.access.middleware import CALLER
from chainslo_server.services import Services

_THREADS = 6


class _OnFirstRequest:
    """Dash takes seconds to import, which a server that only collects should not pay."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._app: Any = None

    def __call__(self, environ: Any, start_response: Any) -> Any:
        with self._lock:
            if self._app is None:
                from chainslo_dashboard.app import build

                self._app = build()
        return self._app(environ, start_response)


def _sources(whole: Services, caller: Caller) -> Sources:
    services, acting = whole.within(caller.sight), whole.within(caller.acts_within)
    return Sources(
        services.database,
        services.clock,
        services.policy,
        config_error=lambda: services.config_error,
        ingest_needs_token=lambda: services.config.current.guards_ingest,
        links=lambda: {str(k): v for k, v in services.config.current.links.items()},
        silence=partial(actions.silence, acting),
        end_silence=partial(actions.end_silence, acting),
        resolve=partial(actions.resolve, acting),
        send_again=partial(actions.send_again, acting),
        send_test_page=partial(actions.send_test_page, acting),
        give_feedback=partial(actions.give_feedback, acting),
        may_act_on=acting.may_act_on,
        who=caller.name if caller.is_person else None,
    )


def mount_dashboard(app: FastAPI, services: Services) -> None:
    """Take what no route matches. A mount at `/` would turn the API's 405s into its own 404s."""
    dashboard: Any = WSGIMiddleware(_OnFirstRequest(), workers=_THREADS)
    not_found = app.router.default

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        ours = scope["type"] == "http" and (is_served(scope["path"]) or _is_lost_reader(scope))
        scope["chainslo.sources"] = _sources(services, scope[CALLER])
        await (dashboard if ours else not_found)(scope, receive, send)

    app.router.default = answer


def _is_lost_reader(scope: Scope) -> bool:
    wants_page = scope["method"] == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
    return wants_page and not scope["path"].startswith(("/api/", "/v1/"))
