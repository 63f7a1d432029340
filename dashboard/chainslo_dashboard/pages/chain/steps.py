"""The step funnel: each step's own rate beside the falling end-to-end rate."""

from typing import Any

from dash import html

from chainslo._judging.vocabulary import STEP_SEPARATOR
from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_STEPS_SHOWN = 30
_COLUMNS = (
    Column("Step", "whole"),
    Column("Own success", "number", "Of the runs in which it ran, the share it did not break"),
    Column("End to end", "falling", "The share of all runs still going after this step"),
    Column("Entered", "number"),
    Column("Stopped", "number", "Bad runs that stopped here"),
    Column("If fixed", "number", "The completion gained if this step never failed"),
    Column("Retries", "number extra"),
    Column("p95", "number extra", "Duration"),
    Column("Commonest error", "extra"),
)


def advice(visit: Visit, chain: reports.Funnel | None) -> Node:
    if chain is not None and chain.together:
        gain = wording.points(chain.together_gain).lstrip("+")
        text = f"Fix {wording.listed(chain.together)} together to gain up to {gain} points"
        return _advice(text, "They fail side by side, so fixing one alone saves few runs.", None)
    if chain is not None and chain.stopped_outside and chain.weakest is None:
        bad = visit.runs(stopped_at="", outcome="bad")
        runs = parts.link(
            f"See {wording.counted(chain.stopped_outside, 'run')}", bad, "button primary"
        )
        return _advice(
            "Most bad runs fail outside any step", "Look at their errors and suspects.", runs
        )
    if chain is None or (step := chain.weakest) is None or not step.gain:
        return None
    up_to = "up to " if step.gain_is_upper_bound else ""
    gain = f" to gain {up_to}{wording.points(step.gain).lstrip('+')} points"
    rates = (
        f"Completion would go from {wording.percent(chain.completion_rate)} "
        f"to {'at most ' if up_to else ''}{wording.percent(step.completion_if_fixed)}."
    )
    error = next(iter(step.errors), None)
    return _advice(
        ["Fix ", html.Code(parts.name(step.step)), gain],
        [rates, error and f" Its commonest error is {wording.name(error)}."],
        parts.link(
            f"See {wording.counted(step.stopped, 'stopped run')}",
            visit.runs(stopped_at=step.step, outcome="bad"),
            "button primary",
        ),
    )


def _advice(headline: Node, why: Node, runs: Node) -> Node:
    return html.Section([html.Div([html.Strong(headline), parts.note(why)]), runs], id="advice")


def funnel(visit: Visit, chain: reports.Funnel | None) -> Node:
    if chain is None or not chain.steps:
        return parts.card("steps", "Steps", parts.empty("These runs recorded no steps"))
    shown, more = tables.first(visit.address, "steps", chain.steps, _STEPS_SHOWN)
    before = [1.0, *(step.end_to_end_rate for step in shown)]
    rows = [
        _row(visit, step, going, chain.decided) for step, going in zip(shown, before, strict=False)
    ]
    if chain.stopped_outside and not more:
        stopped = parts.count(chain.stopped_outside, visit.runs(stopped_at="", outcome="bad"))
        falling = _falling(chain.completion_rate, before[-1])
        rows.append([parts.quiet("Outside any step"), None, falling, None, stopped, *[None] * 4])
    return parts.card(
        "steps",
        "Steps",
        tables.table(_COLUMNS, rows, "stacks steps"),
        more,
        about="Small losses at each step add up to the chain's rate",
    )


def _row(visit: Visit, step: reports.FunnelStep, before: float | None, decided: int) -> list[Node]:
    own_name = step.step.split(STEP_SEPARATOR, step.depth)[-1]
    indent: Any = {"--depth": step.depth}
    title = html.Div(
        [parts.name(own_name), parts.badge("Weakest", "bad") if step.weakest else None],
        className="line indented",
        style=indent,
    )
    gain = f"{'≤ ' if step.gain_is_upper_bound else ''}{wording.points(step.gain)} pts"
    stopped = visit.runs(stopped_at=step.step, outcome="bad")
    error = next(iter(step.errors), None)
    return [
        title,
        wording.percent(step.success_rate)
        if step.executions or not step.skipped
        else f"Skipped in {step.skipped:,} of {decided:,}",
        _falling(step.end_to_end_rate, before),
        parts.count(step.entered, visit.runs(entered=step.step)),
        parts.count(step.stopped, stopped),
        gain if step.gain else parts.quiet(wording.UNKNOWN),
        f"{step.retries:,}" if step.retries else parts.quiet("0"),
        wording.duration(step.duration_p95_seconds),
        error and parts.link(parts.name(error), stopped.set(error=error), "count"),
    ]


def _falling(rate: float | None, before: float | None) -> Node:
    if rate is None:
        return parts.quiet(wording.UNKNOWN)
    ends: Any = {"--after": f"{rate:.2%}", "--before": f"{before or rate:.2%}"}
    return parts.line(html.Span(className="fall", style=ends), html.Strong(wording.percent(rate)))
