"""A chain's versions, models or labels side by side."""

from chainslo_analysis import reports
from chainslo_analysis.questions.filters import GROUP_FILTERS
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables
from chainslo_dashboard.address import Address
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_SHOWN = 8
_LABELS_OFFERED = 8
_BADGES: dict[str, tuple[str, parts.Tone]] = {
    "better": ("Better", "good"),
    "worse": ("Worse", "bad"),
    "no_difference": ("No difference", "plain"),
    "not_enough_runs": ("Too few runs to tell", "plain"),
    "not_comparable": ("Not comparable", "plain"),
}
_COLUMNS = (
    Column("Runs", "number"),
    Column("Completion", "number", "With its 95% interval"),
    Column("Difference", "number"),
    Column("Verdict", "whole", "Whether the difference is more than chance"),
    Column("Cost per run", "number"),
    Column("p95", "number", "Duration"),
)


def card(visit: Visit, selection: reports.Selection) -> Node:
    comparison = reports.compare(visit.database, selection, visit.address.get("by") or "version")
    keys = reports.choices(visit.database, selection).label_keys[:_LABELS_OFFERED]
    titles = {by: by.capitalize() for by in GROUP_FILTERS} | {f"label:{key}": key for key in keys}
    title = titles.setdefault(comparison.by, comparison.by.removeprefix("label:"))
    groups = comparison.groups[::-1] if comparison.by == "version" else comparison.groups
    shown, more = tables.first(visit.address, "groups", groups, _SHOWN)
    rows = [_row(_runs(visit, comparison.by, group.value), group) for group in shown]
    against = "the one before" if comparison.by == "version" else "the largest group"
    return parts.card(
        "compare",
        "Compare",
        tables.table((Column(title, "whole"), *_COLUMNS), rows, "stacks"),
        more,
        about=f"Each against {against}" + (". Some are left out" if comparison.truncated else ""),
        aside=parts.switch(
            (text, visit.address.set(by=by), by == comparison.by) for by, text in titles.items()
        ),
    )


def _runs(visit: Visit, by: str, value: str) -> Address:
    if by in GROUP_FILTERS:
        return visit.runs(**{GROUP_FILTERS[by]: value})
    return visit.runs(label=[*visit.address.all("label"), f"{by.removeprefix('label:')}:{value}"])


def _row(runs: Address, group: reports.Group) -> list[Node]:
    difference = group.difference
    result: Node = parts.quiet("Baseline")
    moved = parts.change(None)
    cost: list[Node] = [wording.dollars(group.cost_per_run_usd, group.unpriced_calls)]
    if difference:
        moved = parts.change(difference.completion, difference.verdict in ("better", "worse"))
        where = f", mostly in {difference.step}" if difference.step else ""
        against = parts.name(f"against {difference.against or 'none'}{where}")
        result = [parts.badge(*_BADGES[difference.verdict]), parts.note(against)]
        if difference.cost_verdict in ("cheaper", "dearer"):
            cost.append(parts.note(difference.cost_verdict))
    return [
        parts.link(parts.name(group.value), runs, "title"),
        parts.count(group.runs, runs),
        [
            wording.percent(group.completion_rate),
            parts.note(wording.interval(group.completion_low, group.completion_high)),
        ],
        moved,
        result,
        cost,
        wording.duration(group.duration_p95_seconds),
    ]
