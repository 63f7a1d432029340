"""The runs behind any number."""

from dataclasses import replace
from typing import Any, get_args

from dash import html

from chainslo_analysis import reports
from chainslo_analysis.questions.periods import ALL_TIME
from chainslo_analysis.text import wording
from chainslo_dashboard import announcements, controls, grids, parts, tables, times
from chainslo_dashboard.address import Address, run_address
from chainslo_dashboard.outcomes import LOOKS, outcome
from chainslo_dashboard.visit import Node, Page, Visit

_PAGE_SIZE = 50
_SORTS = {"newest": "Newest", "oldest": "Oldest", "cost": "Costliest", "duration": "Slowest"}
_OWN_CONTROLS = (
    "chain",
    "outcome",
    "stopped_at",
    "error",
    "version",
    "environment",
    "feedback_failed",
)
_COLUMNS = (
    grids.column("outcome", "Outcome", 136),
    grids.column("started", "Started", 150),
    grids.column("chain", "Chain", 160, flex=3),
    grids.column("stop", "Stopped at", 150, flex=3),
    grids.column("version", "Version", 90, flex=1),
    grids.number("duration", "Duration", 100),
    grids.number("calls", "Calls", 100),
    grids.number("cost", "Cost", 110),
)


def page(visit: Visit) -> Page:
    address = visit.address
    # An id names its run, and a wait still lasts, however long ago either began.
    is_timeless = (
        address.get("search")
        or address.get("active_since")
        or address.all("outcome") == ["waiting"]
    )
    if is_timeless and not address.get("since"):
        visit = replace(visit, address=address.set(since=ALL_TIME))
    sort: reports.Sort = address.word("sort", get_args(reports.Sort))
    number, selection = tables.page_number(address), _as_first_seen(visit)
    offset = tables.offset(number, _PAGE_SIZE)
    found = reports.runs(visit.database, selection, sort, _PAGE_SIZE, offset=offset)
    first = visit.address.set(page=None, as_of=None)

    content = [_nothing(visit, past_the_end=found.total > 0)]
    if found.runs:
        pinned = visit.address.set(as_of=address.get("as_of") or visit.now)
        pager = tables.pager(pinned, number, _PAGE_SIZE, found.total)
        content = [_grid(visit, found.runs), pager if found.total > _PAGE_SIZE else None]
    order = parts.switch((text, first.set(sort=key), key == sort) for key, text in _SORTS.items())
    listed = parts.card("runs", wording.counted(found.total, "run"), *content, aside=order)
    return Page(
        "Runs",
        _heading(visit, selection, sort),
        [announcements.notices(visit, selection), listed],
        lambda: _controls(visit, selection),
    )


def _as_first_seen(visit: Visit) -> reports.Selection:
    """Later pages keep to the moment of the first, so that new runs do not shift them."""
    if not (as_of := visit.address.get("as_of")):
        return visit.selection()
    then, _ = visit.calendar.range(as_of, None)
    selection = replace(visit, calendar=replace(visit.calendar, now=then)).selection()
    return replace(selection, until=min(selection.until or then, then))


def _heading(visit: Visit, selection: reports.Selection, sort: str) -> Node:
    listed = visit.link("/api/v1/export", sort=sort)
    if visit.address.get("as_of"):
        listed = listed.set(since=selection.since, until=selection.until)
    exports = [
        html.A(
            text,
            href=str(listed.set(format=form)),
            download="",
            className="button",
        )
        for text, form in (("Export CSV", "spreadsheet"), ("JSON Lines", "jsonl"))
    ]
    crumbs = None
    if chain := visit.address.get("chain"):
        scope = ("chain", "environment", "since", "until")
        crumbs = [
            parts.link("Overview", visit.address.to("/", ("environment",))),
            parts.link(parts.name(chain), visit.address.to("/chain", scope)),
        ]
    return parts.heading("Runs", above=crumbs, aside=parts.line(*exports))


def _controls(visit: Visit, selection: reports.Selection) -> list[Node]:
    in_range = reports.Selection(since=selection.since, until=selection.until)
    choices = every = reports.choices(visit.database, in_range)
    if selection.chain is not None:
        choices = reports.choices(visit.database, replace(in_range, chain=selection.chain))
    filters = [
        controls.choice(visit, "chain", every.chains),
        controls.outcome_choice(visit, list(LOOKS)),
        controls.choice(visit, "stopped_at", choices.steps),
        controls.choice(visit, "error", choices.errors),
        controls.choice(visit, "version", choices.versions),
        controls.choice(visit, "environment", choices.environments),
        controls.choice(visit, "feedback_failed", choices.feedback),
        controls.label_choice(visit, choices.labels),
    ]
    search = controls.search(visit, "search", "Run, thread or session id")
    first = html.Div([controls.time_range(visit), search], className="first")
    return controls.bar(visit, first, filters, _OWN_CONTROLS)


def _nothing(visit: Visit, past_the_end: bool) -> Node:
    first = visit.address.set(page=None, as_of=None)
    if past_the_end:
        return parts.empty("This page is past the end", parts.link("Go to the first", first))
    if search := visit.address.get("search"):
        if reports.runs(visit.database, reports.Selection(search=search), limit=1).runs:
            unfiltered = parts.link("Show it", Address("/runs").set(search=search))
            return parts.empty("A filter or the time range hides the run with this id", unfiltered)
        return parts.empty("No run has this id", "Give a whole run, thread or session id.")
    if first.get("since") == ALL_TIME:
        return parts.empty("No run matches")
    wider = parts.link("Look at all time", first.set(since=ALL_TIME, until=None))
    return parts.empty("No run matches in this time range", wider)


def _grid(visit: Visit, runs: list[reports.RunRecord]) -> Node:
    if visit.narrow:
        rows = [{"key": run.run_id, "run": _summary(visit, run)} for run in runs]
        return grids.grid(
            "run-cards", [grids.column("run", "Run", 200, 1)], rows, 100, headed=False
        )
    return grids.grid("run-grid", _COLUMNS, [_row(visit, run) for run in runs], 50)


def _row(visit: Visit, run: reports.RunRecord) -> dict[str, Any]:
    started = times.second(visit.calendar, run.started_at)
    chain = visit.address.to("/chain", ("environment", "since", "until")).set(chain=run.chain)
    return {
        "key": run.run_id,
        "outcome": [outcome(run.outcome), parts.note(_marks(run))],
        "started": [
            parts.link(started, run_address(run.run_id), "row-link title"),
            parts.note(parts.name(run.user_run_id or run.run_id[:8])),
        ],
        "chain": [
            parts.link(parts.name(run.chain), chain, "plain"),
            parts.note(parts.name(run.environment, "")),
        ],
        "stop": [
            parts.name(run.stopped_at or run.open_step, ""),
            parts.note(parts.name(_why(run), "")),
        ],
        "version": parts.name(run.version, ""),
        "duration": _took(visit, run),
        "calls": [f"{run.model_calls:,} model", parts.note(f"{run.tool_calls:,} tool")],
        "cost": wording.dollars(run.cost_usd, run.unpriced_calls),
    }


def _summary(visit: Visit, run: reports.RunRecord) -> list[Node]:
    started = times.second(visit.calendar, run.started_at)
    stop = " · ".join(filter(None, (run.stopped_at or run.open_step, _why(run), _marks(run))))
    cost = wording.dollars(run.cost_usd, run.unpriced_calls)
    return [
        parts.line(outcome(run.outcome), parts.link(started, run_address(run.run_id), "row-link")),
        parts.name(stop or run.user_run_id or run.run_id[:8]),
        (stop and run.user_run_id and parts.note(parts.name(run.user_run_id))) or None,
        parts.note(
            parts.line(
                parts.name(run.chain),
                html.Span(f"{_took(visit, run)} · {cost}"),
            )
        ),
    ]


def _took(visit: Visit, run: reports.RunRecord) -> str:
    if run.waiting_since:
        return f"waits {wording.duration((visit.now - run.waiting_since).total_seconds())}"
    return wording.duration(run.duration_seconds)


def _why(run: reports.RunRecord) -> str | None:
    error = run.error if run.error_code and run.error else run.error_type
    return error or run.cap or run.reason or run.abandoned_by


def _marks(run: reports.RunRecord) -> str:
    if any(each["passed"] is False for each in run.feedback) and not run.runaway:
        return "failed feedback"
    return "runaway" if run.runaway else f"{run.attempts:,} attempts" if run.attempts > 1 else ""
