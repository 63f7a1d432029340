"""One run: how it ended, its attempts, and every step and call."""

from urllib.parse import quote, unquote

from dash import html

from chainslo._judging.vocabulary import SCOPE
from chainslo_analysis import reports
from chainslo_analysis.runs.markdown import run_markdown
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables, times
from chainslo_dashboard.address import Address, run_address
from chainslo_dashboard.outcomes import ENDINGS, LOOKS, outcome
from chainslo_dashboard.pages import runaways
from chainslo_dashboard.pages.run import approvals, feedback, spans
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Page, Visit

_ATTEMPTS_SHOWN = 10
_ATTEMPTS = (
    Column("Attempt", "whole"),
    Column("Stopped at", "whole"),
    Column("Outcome"),
    Column("Duration", "number"),
    Column("Then waited", "number"),
)
_TOOLS = {
    "trace": "your traces",
    "langgraph": "LangGraph Server",
    "langfuse": "Langfuse",
    "langsmith": "LangSmith",
}
_STOPS_AT = ("incomplete", "waiting")
_ABANDONED = {
    "abandon_after": "Its heartbeats stopped: the process died, or cannot reach chainslo.",
    "stall_after": "No step or call ended for longer than stall_after.",
    "max_wait": "It stayed paused for longer than max_wait.",
}


def page(visit: Visit) -> Page:
    address = visit.address
    run_id = unquote(address.path.removeprefix("/runs/"))
    detail = reports.run_detail(
        visit.database, run_id, chain=address.get("chain"), environment=address.get("environment")
    )
    if detail is None:
        search = parts.link("Search for it as a thread id", Address("/runs").set(search=run_id))
        advice = ["It may not have arrived yet, or be past retention. ", search]
        nothing = parts.empty(f"There is no run with the id {wording.name(run_id)}", advice)
        return Page("No such run", None, [parts.card("problem", None, nothing)], list, 10)
    run = detail.run
    return Page(
        f"{run.outcome.capitalize()} run of {run.chain}",
        _heading(visit, run),
        [
            html.Div(_warnings(detail), id="notices", className="stack"),
            _totals(run),
            feedback.card(visit, run) if run.feedback else None,
            approvals.card(visit, run),
            spans.cards(visit, detail),
            None if run.feedback else feedback.card(visit, run),
            _attempts(visit, detail),
            parts.card("about", "Details", _details(visit, run), aside=_copy(visit, detail)),
        ],
        refresh_seconds=5 if run.outcome == "running" else 60,
    )


def _heading(visit: Visit, run: reports.RunRecord) -> Node:
    step = run.stopped_at or run.open_step
    title = [outcome(run.outcome)]
    if step and run.outcome != "completed":
        is_missing = run.outcome == "incomplete" and not run.error_type
        joint = "without" if is_missing else "at" if run.outcome in _STOPS_AT else "in"
        title += [parts.quiet(joint), parts.name(step)]
    status = f"HTTP {run.http_status}" if run.http_status else None
    error = ", ".join(filter(None, (run.error_type, run.error_code, status, run.error_location)))
    causes = (
        error,
        ENDINGS.get(run.ending or ""),
        None if run.stopped_tool in (None, step) else f"The tool was {run.stopped_tool}.",
        run.cap and f"It hit the cap {run.cap}.",
        run.reason,
        "New input replaced it while it waited."
        if run.replaced and run.outcome == "cancelled"
        else None,
        _ABANDONED.get(run.abandoned_by or ""),
    )
    why = " · ".join(filter(None, causes)) or LOOKS[run.outcome].meaning
    crumbs = [
        parts.link("Overview", Address("/")),
        parts.link(parts.name(run.chain), Address("/chain").set(chain=run.chain)),
        parts.link("Runs", Address("/runs").set(chain=run.chain)),
        html.Span(times.second(visit.calendar, run.started_at)),
    ]
    thread = run.conversation_id and html.Div(
        [
            parts.note("Thread id, to resume it" if _can_resume(run) else "Thread id"),
            parts.copyable(run.conversation_id),
        ],
        id="thread",
    )
    return parts.heading(title, why, crumbs, thread)


def _can_resume(run: reports.RunRecord) -> bool:
    """One that returned has no work left, and after new input the thread is another run's."""
    return run.outcome not in ("completed", "incomplete") and not (run.replaced or run.ending)


def _warnings(detail: reports.RunDetail) -> list[Node]:
    run, shown = detail.run, []
    if run.runaway:
        content = [
            html.Strong(
                "This run looped earlier." if run.loop_ended_at else "This run is a runaway."
            ),
            runaways.block(run),
        ]
        if run.loop_count:
            content.append(
                f"{wording.dollars(run.loop_cost_usd, run.unpriced_calls)} spent in the loop"
            )
        shown.append(parts.banner(parts.line(*content), "bad"))
    if run.repeated_effects:
        tools = ", ".join(run.repeated_effects)
        shown.append(parts.banner(f"A side effect ran more than once: {tools}."))
    if run.approval_bypasses:
        tools = ", ".join(run.approval_bypasses)
        shown.append(parts.banner(f"Ran with no approval for its arguments: {tools}.", "bad"))
    if run.unpriced_calls:
        calls = wording.counted(run.unpriced_calls, "call")
        shown.append(
            parts.banner(f"The cost leaves out {calls} with no known price or no token counts.")
        )
    if detail.spans_truncated:
        shown.append(parts.banner("The middle of this run is cut. Its totals count all of it."))
    if run.source != SCOPE:
        text = f"Read from {run.source} spans, which may not show a pause or a silent cap."
        shown.append(parts.banner(text, "plain"))
    if detail.namesakes:
        others = [
            parts.link(
                wording.subject(other.chain, other.environment or ""), run_address(other.run_id)
            )
            for other in detail.namesakes
        ]
        shown.append(parts.banner(parts.line("Other runs have this id too:", *others), "plain"))
    return shown


def _totals(run: reports.RunRecord) -> Node:
    waited = (
        f"and {wording.duration(run.waited_seconds)} paused" if run.waited_seconds else "active"
    )
    return parts.tiles(
        "totals",
        parts.tile("Duration", wording.duration(run.duration_seconds), waited),
        parts.tile(
            "Cost",
            wording.dollars(run.cost_usd, run.unpriced_calls),
            wording.counted(run.attempts, "attempt"),
        ),
        parts.tile(
            "Model calls",
            f"{run.model_calls:,}",
            f"and {run.model_errors:,} unanswered"
            if run.model_errors
            else "all answered"
            if run.model_calls
            else None,
        ),
        parts.tile("Tool calls", f"{run.tool_calls:,}", f"{run.tool_errors:,} failed"),
        parts.tile("Tokens in", f"{run.input_tokens:,}", f"{run.cached_tokens:,} cached"),
        parts.tile("Tokens out", f"{run.output_tokens:,}", f"{run.reasoning_tokens:,} reasoning"),
    )


def _attempts(visit: Visit, detail: reports.RunDetail) -> Node:
    if len(detail.attempts) < 2:
        return None
    shown, more = tables.first(visit.address, "attempts", detail.attempts, _ATTEMPTS_SHOWN)
    rows = [
        [
            parts.line(
                html.Strong(f"Attempt {each.number}"),
                parts.quiet(times.second(visit.calendar, each.started_at)),
            ),
            [
                parts.name(each.stopped_at, wording.UNKNOWN),
                parts.note(parts.name(each.reason or each.error_type, "")),
            ],
            outcome(each.outcome),
            wording.duration(each.duration_seconds),
            wording.duration(each.gap_seconds),
        ]
        for each in shown
    ]
    return parts.card("attempts", "Attempts", tables.table(_ATTEMPTS, rows, "stacks"), more)


def _copy(visit: Visit, detail: reports.RunDetail) -> Node:
    text = run_markdown(detail, f"{visit.origin}{run_address(detail.run.run_id)}")
    return html.Button("Copy as Markdown", className="button", **parts.attributes(data_copy=text))


def _elsewhere(visit: Visit, tool: str, its_id: str) -> Node:
    if not (pattern := visit.sources.links().get(tool)):
        return parts.copyable(its_id)
    there = pattern.replace("{id}", quote(its_id, safe=""))
    return html.A(parts.name(its_id), href=there, target="_blank", rel="noreferrer")


def _details(visit: Visit, run: reports.RunRecord) -> Node:
    def alike(text: str | None, **same: str | None) -> Node:
        runs = Address("/runs").set(chain=run.chain, since="12w", **same)
        return text and parts.link(text, runs, "count")

    labels = [alike(f"{key}: {value}", label=f"{key}:{value}") for key, value in run.labels.items()]
    thread = run.conversation_id and Address("/runs").set(search=run.conversation_id)
    return parts.details(
        {
            "Run id": parts.copyable(run.run_id),
            "Your run id": run.user_run_id and parts.copyable(run.user_run_id),
            "Thread": thread and parts.link("All runs of this thread", thread, "count"),
            **{
                f"In {_TOOLS.get(tool, tool)}": _elsewhere(visit, tool, its_id)
                for tool, its_id in run.other_ids.items()
            },
            "Started": times.second(visit.calendar, run.started_at),
            "Ended": run.ended_at and times.second(visit.calendar, run.ended_at),
            "Counts as": {"open": "not yet"}.get(run.verdict, run.verdict),
            "Version": alike(run.version, version=run.version),
            "Environment": alike(run.environment, environment=run.environment),
            "Service": run.service,
            "Host": run.host,
            "Framework": run.framework,
            "Labels": labels and parts.line(*labels),
        }
    )
