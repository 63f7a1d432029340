"""`chainslo report`."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

import typer

from chainslo_analysis.text.spreadsheets import csv_text
from chainslo_server.cli import report_layouts as layouts
from chainslo_server.cli.client import Api, fail
from chainslo_server.cli.shared_options import with_api, with_filters
from chainslo_server.cli.tables import Format, Table, print_tables, printable


class _Report(NamedTuple):
    routes: Sequence[str]
    rows: str
    """The list in the answer that makes the CSV."""
    layout: Callable[[layouts.Row], list[Table]]
    options: Sequence[str] = ()


_REPORTS = {
    "summary": _Report(["/chains", "/steps", "/feedback", "/suspects"], "chains", layouts.summary),
    "chains": _Report(["/chains"], "chains", layouts.chains),
    "completion": _Report(["/completion"], "buckets", layouts.completion, ["bucket"]),
    "steps": _Report(["/steps"], "steps", layouts.steps),
    "errors": _Report(["/errors"], "errors", layouts.errors),
    "endings": _Report(["/endings"], "endings", layouts.endings),
    "feedback": _Report(["/feedback"], "feedback", layouts.feedback),
    "suspects": _Report(["/suspects"], "suspects", layouts.suspects),
    "tools": _Report(["/tools"], "tools", layouts.tools),
    "models": _Report(["/models"], "models", layouts.models),
    "cost": _Report(["/cost"], "chains", layouts.cost, ["by", "limit"]),
    "runaways": _Report(["/runaways"], "runs", layouts.runaways, ["limit"]),
    "recovery": _Report(["/recovery"], "chains", layouts.recovery),
    "side-effects": _Report(["/recovery"], "repeated_effects", layouts.side_effects),
    "approvals": _Report(["/approvals"], "approvals", layouts.approvals, ["limit"]),
    "compare": _Report(["/compare"], "groups", layouts.compare, ["by", "baseline"]),
    "runs": _Report(["/runs"], "runs", layouts.runs, ["sort", "limit"]),
}
ReportName = StrEnum("ReportName", {name: name for name in _REPORTS})  # type: ignore[misc]
_COST_SPLITS = ("chain", "step", "model", "conversation")


@with_api
@with_filters("chain", "outcome")
def report(
    api: Api,
    filters: dict[str, Any],
    topic: Annotated[ReportName, typer.Argument(help="What to report on.")] = ReportName["summary"],
    form: Annotated[Format, typer.Option("--format")] = Format.TABLE,
    bucket: Annotated[str | None, typer.Option(help="completion: week, day or hour.")] = None,
    by: Annotated[
        str | None,
        typer.Option(
            help="compare: version, model, framework, environment or label:KEY. "
            "cost: chain, step, model or conversation."
        ),
    ] = None,
    baseline: Annotated[str | None, typer.Option(help="compare: the group to beat.")] = None,
    sort: Annotated[
        str | None, typer.Option(help="runs: newest, oldest, cost or duration.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(help="runs, runaways, approvals, cost: how many rows.")
    ] = None,
) -> None:
    """Show how often chains complete, which step to fix, and what runs cost."""
    wanted = _REPORTS[topic]
    options = {"bucket": bucket, "by": by, "baseline": baseline, "sort": sort, "limit": limit}
    _refuse_stray(topic, options)
    split = options.pop("by") if topic == "cost" else None
    if split not in (None, *_COST_SPLITS):
        fail(f"Cost is split --by {', '.join(_COST_SPLITS)}, not {split!r}.")
    answer: dict[str, Any] = {}
    for route in wanted.routes:
        answer |= api.get(route, filters | options)
    if split:
        wanted = wanted._replace(rows=f"{split}s")
        answer = {wanted.rows: answer[wanted.rows]}
    _print(wanted, answer, form)
    for notice in api.get("/notices", filters)["notices"]:
        print(printable(notice["message"]), file=sys.stderr)


def _refuse_stray(topic: ReportName, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value is not None and name not in _REPORTS[topic].options:
            takers = [each for each, taker in _REPORTS.items() if name in taker.options]
            fail(f"--{name} goes with: {', '.join(f'chainslo report {each}' for each in takers)}.")


def _print(wanted: _Report, answer: layouts.Row, form: Format) -> None:
    if form is Format.JSON:
        print(json.dumps(answer, indent=2))
    elif form is Format.CSV:
        rows = [_flat(row) for row in answer[wanted.rows]]
        names = list(dict.fromkeys(name for row in rows for name in row))
        cells = [[row.get(name) for name in names] for row in rows]
        sys.stdout.write(csv_text([names, *cells] if rows else []))
    elif tables := [table for table in wanted.layout(answer) if table.rows]:
        print_tables(tables, form)
    else:
        print("Nothing to report for these runs. The default range is --since 7d.")


def _flat(row: layouts.Row) -> dict[str, Any]:
    """Give the fields that have fixed keys a column each. The others stay JSON."""
    nested = ("outcomes", "difference")
    flat = {name: value for name, value in row.items() if name not in nested}
    for name in nested:
        flat |= {f"{name}_{key}": value for key, value in (row.get(name) or {}).items()}
    return flat
