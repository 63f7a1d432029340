"""The Dash application: one callback draws whatever page the browser's address names."""

import gzip
from pathlib import Path
from typing import Any

import flask
from dash import ALL, ClientsideFunction, Dash, Input, Output, _dash_renderer, no_update
from dash.exceptions import DependencyException

from chainslo_analysis.reports import Calendar
from chainslo_dashboard import caller, on_call, parts, paths, routing, shell
from chainslo_dashboard.address import Address
from chainslo_dashboard.pages.run import feedback
from chainslo_dashboard.visit import Visit

_WORTH_COMPRESSING = 2048


def build() -> flask.Flask:
    # On Dash's default, React 18, Mantine draws a blank page.
    _dash_renderer._set_react_version("19.2.4")  # type: ignore[no-untyped-call]
    app = Dash(
        __name__,
        assets_folder=str(Path(__file__).with_name("assets")),
        index_string=shell.INDEX,
        title="chainslo",
        update_title=None,
        serve_locally=True,
        suppress_callback_exceptions=True,
        add_log_handler=False,
        enable_mcp=False,
    )
    app.layout = shell.frame()
    _add_callbacks(app)
    feedback.add_callback(app)
    on_call.add_callback(app)
    server: flask.Flask = app.server
    server.after_request(_finish)
    server.register_error_handler(DependencyException, lambda error: ("No such file.", 404))
    return server


def _add_callbacks(app: Dash) -> None:
    filled = [Output(part, "children") for part in ("sections", "session", "heading", "controls")]

    @app.callback(
        *filled,
        Output("body", "children"),
        Output("drawn", "data"),
        Input("visit", "data"),
        prevent_initial_call=True,
    )
    def draw(asked: dict[str, Any]) -> tuple[Any, ...]:
        sources = caller.sources()
        policy, address = sources.policy(), Address.parse(asked["address"])
        calendar = Calendar(sources.clock(), policy.zone)
        visit = Visit(sources, address, policy, calendar, asked["origin"], asked["narrow"])
        page, controls = routing.draw(visit, asked["showing"])
        updated = f"Updated {calendar.now.astimezone(calendar.zone):%H:%M:%S %Z}"
        return (
            shell.sections(address, caller.is_admin()),
            shell.session(updated, caller.is_signed_in(), sources.who),
            page.heading,
            no_update if controls is None else controls,
            parts.present(page.body),
            {**asked, "title": page.title, "refresh_seconds": page.refresh_seconds},
        )

    for function, source in {
        "drawn": Input("drawn", "data"),
        "chosen": Input({"choice": ALL, "shown": ALL, "cleared": ALL}, "value"),
        "pointClicked": Input({"chart": ALL}, "clickData"),
        "acted": Input({"status": ALL}, "children"),
    }.items():
        script = ClientsideFunction("chainslo", function)
        app.clientside_callback(script, source)  # type: ignore[no-untyped-call]


def _finish(response: flask.Response) -> flask.Response:
    if not paths.is_served(flask.request.path):
        response.status_code = 404
    # Here, not in ASGI middleware, where megabytes of script would hold up the collector's loop.
    if (
        flask.request.accept_encodings.quality("gzip")
        and not response.direct_passthrough
        and (response.content_length or 0) > _WORTH_COMPRESSING
    ):
        response.set_data(gzip.compress(response.get_data(), compresslevel=3))
        response.content_encoding = "gzip"
        response.vary.add("Accept-Encoding")
    return response
