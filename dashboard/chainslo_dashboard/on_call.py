"""The buttons with which a person acts on alerts, and what each does."""

from datetime import timedelta

from dash import ALL, Dash, Input, Output, ctx, html
from dash.exceptions import PreventUpdate

from chainslo_analysis.reports import BadQuestion
from chainslo_analysis.text import wording
from chainslo_dashboard import caller, parts
from chainslo_dashboard.sources import Sources
from chainslo_dashboard.visit import Node
from chainslo_storage.errors import StorageError

SILENCES = {"silence-1h": timedelta(hours=1), "silence-1d": timedelta(days=1)}


def button(text: str, act: str, on: str, chain: str | None = None) -> Node:
    """Nothing, for a reader who may not act on that chain. Without one, it is about them all."""
    if caller.actor() and caller.sources().may_act_on(chain):
        return html.Button(text, id={"act": act, "on": on}, className="button")
    return None


def status() -> Node:
    """Each page with buttons has one."""
    advice = None if caller.actor() else "To act on alerts from here, sign in with the admin token."
    return html.Div(parts.quiet(advice), id={"status": "on-call"}, role="status")


def add_callback(app: Dash) -> None:
    @app.callback(
        Output({"status": "on-call"}, "children"),
        Input({"act": ALL, "on": ALL}, "n_clicks"),
        prevent_initial_call=True,
    )
    def act(clicks: list[int | None]) -> str:
        if not (any(clicks) and (clicked := ctx.triggered_id)):
            raise PreventUpdate
        # Any reader can send this request, whether or not the page showed them the button.
        if not (by := caller.actor()):
            return "Not done: this needs the admin token."
        try:
            return _do(caller.sources(), by, str(clicked["act"]), str(clicked["on"]))
        except BadQuestion as error:
            return f"Not done: {error}"
        except StorageError:
            return "Not done: storage is unavailable."


def _do(sources: Sources, by: str, act: str, on: str) -> str:
    if length := SILENCES.get(act):
        sources.silence(by, alert=on, duration=length, reason=f"From the dashboard, by {by}")
        return f"Done: silenced for {wording.length(length)}."
    if act == "resolve":
        sources.resolve(by, on)
        return "Done: resolved."
    if act == "end-silence":
        sources.end_silence(by, on)
        return "Done: the silence has ended."
    if act == "send-again":
        return f"Done: sending it again to {wording.listed(sources.send_again(by, on))}."
    if act == "test":
        [sent] = sources.send_test_page(by, receiver=on).receivers
        return f"Done: the test page {f'failed. {sent.error}' if sent.error else 'arrived.'}"
    raise PreventUpdate
