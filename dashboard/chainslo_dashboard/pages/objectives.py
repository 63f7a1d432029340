"""The table of objectives, on the alerts page."""

from collections.abc import Sequence
from datetime import timedelta

from chainslo_alerts.on_call.objectives import Slo
from chainslo_alerts.policy import AlertKind, missed_filter
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables, times
from chainslo_dashboard.address import Address
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_SHOWN = 15
# Gravest first.
_STATES: dict[str, tuple[str, parts.Tone]] = {
    "burning": ("Burning", "bad"),
    "spent": ("Budget spent", "warn"),
    "unjudged": ("Unjudged", "warn"),
    "no_data": ("No data", "plain"),
    "too_few_runs": ("Too few runs", "plain"),
    "ok": ("Met", "good"),
}
_COLUMNS = (
    Column("Chain", "whole"),
    Column("Objective", "whole"),
    Column("State"),
    Column("Attained", "number"),
    Column("Missed", "number", "Runs that missed the objective in its window"),
    Column("Budget left"),
    Column("Burn rate", "number", "The last hour's bad runs, as a multiple of what is allowed"),
)


def goal(slo: Slo) -> str:
    target = wording.target(slo.target)
    if slo.objective == AlertKind.COMPLETION:
        return f"{target} complete"
    if slo.feedback:
        return f"{target} pass {slo.feedback}"
    if slo.objective == AlertKind.COST:
        return f"{target} cost under {wording.dollars(slo.under or 0)}"
    return f"{target} take under {wording.duration(slo.under)}"


def card(visit: Visit, slos: Sequence[Slo]) -> Node:
    if not slos:
        example = parts.copyable("defaults:\n  slo:\n    completion: 95%", "block")
        nothing = parts.empty("No objectives", "Add one to chainslo.yaml:")
        return parts.card("objectives", "Objectives", nothing, example)
    ranked = sorted(
        slos, key=lambda slo: (list(_STATES).index(slo.state), slo.budget_remaining or 0)
    )
    shown, more = tables.first(visit.address, "objectives", ranked, _SHOWN)
    table = tables.table(_COLUMNS, [_row(visit, slo) for slo in shown], "stacks")
    return parts.card("objectives", "Objectives", table, more, about="Each over its own window")


def _row(visit: Visit, slo: Slo) -> list[Node]:
    window = timedelta(seconds=slo.window_seconds)
    scope = Address("/chain").set(chain=slo.chain, environment=slo.environment, label=slo.label)
    runs = Address("/runs", scope.query).set(since=(visit.now - window).replace(microsecond=0))
    missed = runs.set(**missed_filter(slo.name))
    ends = slo.exhausted_at
    return [
        [
            parts.link(parts.name(slo.chain), scope, "title"),
            parts.note(parts.name(" · ".join(filter(None, (slo.environment, slo.label))), "")),
        ],
        [
            goal(slo),
            parts.note(f"over {wording.length(window)}" + (f". {slo.note}" if slo.note else "")),
        ],
        parts.badge(*_STATES[slo.state]),
        wording.percent(slo.attained),
        parts.count(slo.bad_runs, missed),
        [
            parts.budget(slo.budget_remaining),
            ends and parts.note(f"gone {times.relative(visit.calendar, ends)}"),
        ],
        wording.UNKNOWN if slo.burn_rate is None else f"{slo.burn_rate:,.1f}{wording.TIMES}",
    ]
