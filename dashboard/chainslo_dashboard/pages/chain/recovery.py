"""What a chain's second attempts achieve, and what they repeat."""

from chainslo_analysis import reports
from chainslo_analysis.questions.periods import ALL_TIME
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables, times
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_COLUMNS = (Column("Runs that were", "grows"), Column("Runs", "number"))


def card(visit: Visit, selection: reports.Selection) -> Node:
    found = reports.recovery(visit.database, selection)
    chain = next(iter(found.chains), None)
    about = "Retries, pauses, and side effects that happened twice or unapproved"
    tools = found.repeated_effects + found.approval_bypasses
    if chain is None or not (
        chain.resumed_runs or chain.paused_runs or chain.waiting_runs or tools
    ):
        return parts.card(
            "recovery", "Recovery", parts.empty("No run paused or was retried"), about=about
        )

    completed = visit.runs(retried="true", outcome="good")
    recovered = [
        parts.count(chain.retried_completed, completed, "then completed"),
        f" ({wording.percent(chain.recovery_rate, 0)})",
    ]
    waits = (
        f"median wait {wording.duration(chain.waited_p50_seconds)}, "
        f"p95 {wording.duration(chain.waited_p95_seconds)}"
    )
    since = chain.waiting_since
    rows = [
        [
            ["Retried after going wrong", parts.note(recovered) if chain.retried_runs else None],
            parts.count(chain.retried_runs, visit.runs(retried="true")),
        ],
        [
            ["Paused", None if chain.waited_p50_seconds is None else parts.note(waits)],
            parts.count(chain.paused_runs, visit.runs(paused="true")),
        ],
        [
            [
                "Left waiting",
                since and parts.note(f"longest since {times.minute(visit.calendar, since)}"),
            ],
            parts.count(
                chain.waiting_runs, visit.runs(outcome="waiting", since=ALL_TIME, until=None)
            ),
        ],
    ]
    rows += [
        [
            parts.line(parts.badge("Ran twice", "warn"), parts.name(effect.tool)),
            parts.count(effect.runs, visit.runs(repeated_effect=effect.tool)),
        ]
        for effect in found.repeated_effects
    ]
    rows += [
        [
            parts.line(parts.badge("Ran unapproved", "bad"), parts.name(bypass.tool)),
            parts.count(bypass.runs, visit.runs(approval_bypass=bypass.tool)),
        ]
        for bypass in found.approval_bypasses
    ]
    return parts.card("recovery", "Recovery", tables.table(_COLUMNS, rows), about=about)
