"""What graders and people said of a run, and a reviewer's own mark."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, Dash, Input, Output, State, ctx, html
from dash.exceptions import PreventUpdate

from chainslo._judging.facts import Feedback
from chainslo._judging.vocabulary import LONGEST_NOTE, RUN_ID
from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import caller, parts, tables, times
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit
from chainslo_storage.errors import StorageError
from chainslo_storage.feedback import Subject
from chainslo_storage.queries.runs import find_runs

_REVIEW = "review"
_COLUMNS = (
    Column("Name", "whole"),
    Column("Result"),
    Column("Score", "number"),
    Column("Note", "grows"),
    Column("Given", "number"),
)
_RESULTS: dict[bool | None, tuple[str, parts.Tone]] = {
    True: ("Passed", "good"),
    False: ("Failed", "bad"),
    None: ("Scored", "plain"),
}


def card(visit: Visit, run: reports.RunRecord) -> Node:
    rows = [
        [
            [
                parts.name(each["name"]),
                each["step"] and parts.note(parts.name(f"on {each['step']}")),
            ],
            parts.badge(*_RESULTS[each["passed"]]),
            wording.score(each["score"]),
            html.Span(each["note"], className="said"),
            [
                times.relative(visit.calendar, each["given_at"]),
                each["by"] and parts.note(parts.name(f"by {each['by']}")),
            ],
        ]
        for each in run.feedback
    ]
    table = tables.table(_COLUMNS, rows, "stacks") if rows else None
    about = "The latest of each name" if rows else "Nobody has said yet whether this run was right"
    return parts.card("feedback", "Feedback", table, html.Footer(_marking(run)), about=about)


def _marking(run: reports.RunRecord) -> Node:
    if not (caller.may_review() and caller.sources().may_act_on(run.chain)):
        return parts.quiet("To mark it right or wrong, sign in with the admin token.")
    buttons = [
        html.Button(f"Mark {mark}", id={"mark": mark, "run": run.run_id}, className="button")
        for mark in ("right", "wrong")
    ]
    why = "Why? (optional)"
    note = dmc.TextInput(
        id={"review": "note"}, placeholder=why, className="why", **parts.attributes(aria_label=why)
    )
    status = html.Span(id={"status": "review"}, className="quiet", role="status")
    return parts.line(note, *buttons, status)


def add_callback(app: Dash) -> None:
    @app.callback(
        Output({"status": "review"}, "children"),
        Input({"mark": ALL, "run": ALL}, "n_clicks"),
        State({"review": "note"}, "value"),
        prevent_initial_call=True,
    )
    def mark(clicks: list[int | None], note: Any) -> str:
        clicked = ctx.triggered_id
        if not (any(clicks) and clicked and RUN_ID.fullmatch(str(clicked["run"]))):
            raise PreventUpdate
        # Any reader can send this request, whether or not the page showed them the buttons.
        if not caller.may_review():
            return "Not marked: this needs the admin token."
        is_right, note = clicked["mark"] == "right", str(note or "")[:LONGEST_NOTE]
        sources = caller.sources()
        said = Feedback(_REVIEW, is_right, given_by=sources.who or "dashboard", note=note)
        try:
            found = find_runs(sources.database, reports.Selection(), clicked["run"], 1)
            if not (found and sources.may_act_on(found[0].run.chain)):
                return "Not marked: it is no run of yours."
            sources.give_feedback([(Subject(clicked["run"]), said)])
        except StorageError:
            return "Not marked: storage is unavailable."
        return f"Marked {'right' if is_right else 'wrong'}."
