"""Which columns each report shows, given the API's answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from chainslo_analysis.text.wording import (
    UNKNOWN,
    dollars,
    duration,
    interval,
    percent,
    points,
    runs_that,
    score,
)
from chainslo_server.cli.tables import Table, minute

Row = Mapping[str, Any]
Columns = Mapping[str, Callable[[Row], str]]


def _count(number: int) -> str:
    return f"{number:,}"


def _commonest(counts: Mapping[str, int], most: int = 2) -> str:
    ranked = sorted(counts.items(), key=lambda each: -each[1])[:most]
    return ", ".join(f"{name} {number:,}" for name, number in ranked if number)


def _field(
    name: str, shown: Callable[[Any], str] = lambda text: text or UNKNOWN
) -> Callable[[Row], str]:
    return lambda row: shown(row[name])


def _spent(name: str, unpriced: str = "unpriced_calls") -> Callable[[Row], str]:
    # Without a space, a narrow terminal cannot wrap the sign away from its amount.
    return lambda row: dollars(row[name], row[unpriced]).replace(" ", "")


def _table(title: str, columns: Columns, rows: Iterable[Row], notes: Sequence[str] = ()) -> Table:
    cells = [[cell(row) for cell in columns.values()] for row in rows]
    return Table(title, list(columns), cells, notes)


def _by_chain(rows: Iterable[Row]) -> list[tuple[str, list[Row]]]:
    return [(chain, list(group)) for chain, group in groupby(rows, lambda row: row["chain"])]


_WASTED: Columns = {"Wasted": _spent("wasted_cost_usd", "wasted_unpriced_calls")}
_CHAIN: Columns = {"Chain": _field("chain")}
_RUNS: Columns = {"Runs": _field("runs", _count)}
_TOOL_IN_RUNS: Columns = {
    **_CHAIN,
    "Tool": _field("tool"),
    **_RUNS,
    "Latest run": _field("last_run_id"),
}
_COMPLETION: Columns = {
    **_RUNS,
    "Completion": _field("completion_rate", percent),
    "95% interval": lambda row: interval(row["completion_low"], row["completion_high"]),
}
_CALLS: Columns = {
    "Calls": _field("calls", _count),
    "Failed": _field("failures", _count),
    "Failure rate": _field("failure_rate", percent),
}


def chains(answer: Row) -> list[Table]:
    columns = {
        **_CHAIN,
        **_COMPLETION,
        "Change": _field("change", points),
        "Cost": _spent("cost_usd"),
        "Per completed": _spent("cost_per_completed_run_usd"),
        **_WASTED,
    }
    notes = [
        f"Runaway runs in {row['chain']}: {_count(row['runaway_runs'])}."
        for row in answer["chains"]
        if row["runaway_runs"]
    ]
    return [_table("Chains", columns, answer["chains"], notes)]


def steps(answer: Row) -> list[Table]:
    def if_fixed(row: Row) -> str:
        return ("≤" if row["gain_is_upper_bound"] else "") + percent(row["completion_if_fixed"])

    columns = {
        "Step": _field("step"),
        "Entered": _field("entered", _count),
        "Stopped": _field("stopped", _count),
        "Success": _field("success_rate", percent),
        "End to end": _field("end_to_end_rate", percent),
        "If fixed": if_fixed,
        "Retries": _field("retries", _count),
        "p95": _field("duration_p95_seconds", duration),
        "Cost": _field("cost_usd", dollars),
        "Top errors": _field("errors", _commonest),
    }
    return [
        _table(
            f"Steps of {chain}",
            columns,
            rows,
            [
                f"Fix {row['step']} first: completion would be {if_fixed(row)} "
                f"({points(row['gain'])} points)."
                for row in rows
                if row["weakest"]
            ],
        )
        for chain, rows in _by_chain(answer["steps"])
    ]


def summary(answer: Row) -> list[Table]:
    return [*chains(answer), *steps(answer), *feedback(answer), *suspects(answer)]


def endings(answer: Row) -> list[Table]:
    columns = {
        **_CHAIN,
        "Ending": _field("ending"),
        **_RUNS,
        "Counted as bad": _field("counted", _count),
        "To change that": _field("to_change"),
    }
    return [_table("Quiet endings", columns, answer["endings"])]


def feedback(answer: Row) -> list[Table]:
    columns = {
        **_CHAIN,
        "Name": _field("name"),
        **_RUNS,
        "Passed": _field("pass_rate", percent),
        "Coverage": _field("coverage", percent),
        "Mean score": _field("mean_score", score),
    }
    return [_table("Feedback", columns, answer["feedback"])]


def suspects(answer: Row) -> list[Table]:
    columns = {
        **_CHAIN,
        "Suspect": lambda row: runs_that(row["kind"], row["name"]),
        **_RUNS,
        "Completion": _field("completion_with", percent),
        "Of the others": _field("completion_without", percent),
    }
    notes = ["These are associations beyond chance, and need not be causes."]
    return [_table("Suspects", columns, answer["suspects"], notes)]


def completion(answer: Row) -> list[Table]:
    columns = {
        "From": lambda row: minute(row["start"]) + (" (partial)" if row["partial"] else ""),
        **_COMPLETION,
        "Change": _field("change", points),
        "Not completed": lambda row: _commonest({**row["outcomes"], "completed": 0}, 3),
    }
    return [
        _table(f"Completion of {chain} ({answer['timezone']})", columns, rows)
        for chain, rows in _by_chain(answer["buckets"])
    ]


def errors(answer: Row) -> list[Table]:
    columns = {
        **_CHAIN,
        "Error": _field("error"),
        **_RUNS,
        "Of bad runs": _field("share", percent),
        "At": _field("steps", _commonest),
        "Commonest message": lambda row: next(iter(row["messages"]), UNKNOWN),
        "Latest run": _field("last_run_id"),
    }
    return [_table("Errors", columns, answer["errors"])]


def tools(answer: Row) -> list[Table]:
    return [_table("Tools", {"Tool": _field("tool"), **_RUNS, **_CALLS}, answer["tools"])]


def models(answer: Row) -> list[Table]:
    columns = {
        "Model": _field("model"),
        **_CALLS,
        "Tokens in": _field("input_tokens", _count),
        "Tokens out": _field("output_tokens", _count),
        "Cost": _spent("cost_usd"),
    }
    return [_table("Models", columns, answer["models"])]


def cost(answer: Row) -> list[Table]:
    """Show whichever splits the answer holds."""
    splits: dict[str, tuple[str, Columns]] = {
        "chains": (
            "Cost by chain",
            {
                **_CHAIN,
                **_RUNS,
                "Cost": _spent("cost_usd"),
                "Per run": _spent("cost_per_run_usd"),
                "p50": _spent("cost_p50_usd"),
                "p95": _spent("cost_p95_usd"),
                "Per completed": _spent("cost_per_completed_run_usd"),
                **_WASTED,
            },
        ),
        "steps": (
            "Cost by step",
            {
                **_CHAIN,
                "Step": lambda row: row["step"] or "(outside any step)",
                "Cost": _spent("cost_usd"),
                "Per run": _spent("cost_per_run_usd"),
                **_WASTED,
                "Share": _field("share", percent),
            },
        ),
        "models": (
            "Cost by model",
            {
                "Model": _field("model"),
                "Calls": _CALLS["Calls"],
                "Cost": _spent("cost_usd"),
                **_WASTED,
            },
        ),
        "others": (
            "Other costs",
            {"Name": _field("name"), **_RUNS, "Cost": _field("cost_usd", dollars)},
        ),
        "conversations": (
            "Dearest conversations",
            {"Conversation": _field("conversation_id"), **_RUNS, "Cost": _spent("cost_usd")},
        ),
        "unpriced_models": (
            "Unpriced calls",
            {"Model": _field("model"), "Calls": _CALLS["Calls"], **_RUNS},
        ),
    }
    return [_table(*split, answer[key]) for key, split in splits.items() if answer.get(key)]


_RUN: Columns = {
    "Run": _field("run_id"),
    **_CHAIN,
    "Started (UTC)": _field("started_at", minute),
    "Outcome": _field("outcome"),
}


def runs(answer: Row) -> list[Table]:
    columns = {
        **_RUN,
        "Stopped at": _field("stopped_at"),
        "Error": _field("error"),
        "Took": _field("duration_seconds", duration),
        "Cost": _spent("cost_usd"),
    }
    return [_table("Runs", columns, answer["runs"], _left_out(answer))]


def runaways(answer: Row) -> list[Table]:
    columns = {
        **_RUN,
        "Repeats": lambda row: (
            " > ".join(row["loop_block"]) or f"(over the limit on {row['runaway_reason']})"
        ),
        "Times": lambda row: _count(row["loop_count"]) if row["loop_count"] else UNKNOWN,
        "Spent since": _spent("loop_cost_usd"),
    }
    return [_table("Runaways", columns, answer["runs"], _left_out(answer))]


def _left_out(answer: Row, rows: str = "runs") -> list[str]:
    shown, total = len(answer[rows]), answer["total"]
    return [f"{shown:,} of {total:,} are shown. Pass --limit for more."] if shown < total else []


def recovery(answer: Row) -> list[Table]:
    columns = {
        **_CHAIN,
        **_RUNS,
        "Retried": _field("retried_runs", _count),
        "Then completed": _field("retried_completed", _count),
        "Recovery": _field("recovery_rate", percent),
        "Paused": _field("paused_runs", _count),
        "Still waiting": _field("waiting_runs", _count),
        "Wait p50": _field("waited_p50_seconds", duration),
        "Wait p95": _field("waited_p95_seconds", duration),
    }
    return [_table("Recovery", columns, answer["chains"]), *side_effects(answer)]


def side_effects(answer: Row) -> list[Table]:
    return [_table("Side effects that happened twice", _TOOL_IN_RUNS, answer["repeated_effects"])]


def approvals(answer: Row) -> list[Table]:
    columns = {
        "Decided": _field("decided_at", minute),
        **_CHAIN,
        "Tool": _field("tool"),
        "Decision": lambda row: "approved" if row["approved"] else "refused",
        "By": _field("by"),
        "Waited": _field("waited_seconds", duration),
        "Run": _field("run_id"),
    }
    return [
        _table("Ran without approval", _TOOL_IN_RUNS, answer["bypasses"]),
        _table("Approvals", columns, answer["approvals"], _left_out(answer, "approvals")),
    ]


def compare(answer: Row) -> list[Table]:
    def result(row: Row) -> str:
        if not (found := row["difference"]):
            return "baseline"
        where = f", mostly at {found['step']}" if found["step"] else ""
        return f"{found['verdict'].replace('_', ' ')}{where}"

    def compared(name: str, shown: Callable[[Any], str]) -> Callable[[Row], str]:
        return lambda row: shown(row["difference"][name]) if row["difference"] else UNKNOWN

    columns = {
        answer["by"].capitalize(): lambda row: (
            (row["value"] or "(none)") + (f" in {row['environment']}" if row["environment"] else "")
        ),
        **_COMPLETION,
        "Against": compared("against", lambda value: value or "(none)"),
        "Change": compared("completion", points),
        "Verdict": result,
        "Per run": _spent("cost_per_run_usd"),
        "Cost is": compared("cost_verdict", lambda word: word.replace("_", " ")),
    }
    notes = ["Some groups are left out; narrow the filters."] if answer["truncated"] else []

    def verdicts(rows: Sequence[Row]) -> list[str]:
        newest = {row["environment"]: row for row in rows if answer["by"] == "version"}
        return [
            f"{r['value']}: {r['difference']['summary']}"
            for r in newest.values()
            if r["difference"]
        ]

    return [
        _table(f"{chain} by {answer['by']}", columns, rows, [*verdicts(rows), *notes])
        for chain, rows in _by_chain(answer["groups"])
    ]
