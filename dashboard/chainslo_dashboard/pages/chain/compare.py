"""A chain's versions, models or labels side by side."""

from dash import html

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


def cards(visit: Visit, selection: reports.Selection) -> tuple[Node, Node]:
    """The verdict on the latest release, and the table."""
    by, baseline = visit.address.get("by") or "version", visit.address.get("baseline")
    comparison = versions = reports.compare(visit.database, selection, by, baseline)
    if comparison.by != "version":
        versions = reports.compare(visit.database, selection)
    verdicts = [_verdict(each) for each in reports.latest_releases(versions)]
    release = html.Div(verdicts, id="release", className="stack") if verdicts else None
    return release, _card(visit, selection, comparison, baseline)


def _verdict(group: reports.Group) -> Node:
    assert group.difference is not None
    name = html.Strong(f"Version {wording.subject(group.value, group.environment or '')}. ")
    tone: parts.Tone = "bad" if group.difference.worse_in else "plain"
    return parts.banner([name, group.difference.summary], tone)


def _card(
    visit: Visit, selection: reports.Selection, comparison: reports.Comparison, baseline: str | None
) -> Node:
    keys = reports.choices(visit.database, selection).label_keys[:_LABELS_OFFERED]
    titles = {by: by.capitalize() for by in GROUP_FILTERS} | {f"label:{key}": key for key in keys}
    title = titles.setdefault(comparison.by, comparison.by.removeprefix("label:"))
    groups = comparison.groups[::-1] if comparison.by == "version" else comparison.groups
    shown, more = tables.first(visit.address, "groups", groups, _SHOWN)
    rows = [_row(visit, _runs(visit, comparison.by, group), group) for group in shown]
    against = "the largest group"
    if comparison.by == "version":
        against = "the last one before it that has enough runs, in its own environment"
    about: list[Node] = [f"Each against {baseline or against}"]
    about += [". Some are left out"] if comparison.truncated else []
    about += [". ", parts.link("Reset", visit.address.set(baseline=None))] if baseline else []
    return parts.card(
        "compare",
        "Compare",
        tables.table((Column(title, "whole"), *_COLUMNS), rows, "stacks"),
        more,
        about=about,
        aside=parts.switch(
            (text, visit.address.set(by=by, baseline=None), by == comparison.by)
            for by, text in titles.items()
        ),
    )


def _runs(visit: Visit, by: str, group: reports.Group) -> Address:
    value = group.filter
    if group.environment is not None:
        return visit.runs(version=value, environment=group.environment)
    if by in GROUP_FILTERS:
        return visit.runs(**{GROUP_FILTERS[by]: value})
    return visit.runs(label=[*visit.address.all("label"), f"{by.removeprefix('label:')}:{value}"])


def _row(visit: Visit, runs: Address, group: reports.Group) -> list[Node]:
    difference = group.difference
    result: Node = parts.quiet("Baseline")
    moved = parts.change(None)
    cost: list[Node] = [wording.dollars(group.cost_per_run_usd, group.unpriced_calls)]
    if difference:
        moved = parts.change(difference.completion, difference.verdict in ("better", "worse"))
        where = f", mostly in {difference.step}" if difference.step else ""
        against = parts.name(f"against {difference.against or 'none'}{where}")
        look = _BADGES["worse" if difference.worse_in else difference.verdict]
        others = [each for each in difference.worse_in if each != "completion"]
        result = [
            parts.badge(*look),
            (others and parts.note(parts.name(f"in {', '.join(difference.worse_in)}"))) or None,
            parts.note(against),
        ]
        if difference.cost_verdict in ("cheaper", "dearer"):
            cost.append(parts.note(difference.cost_verdict))
    return [
        [
            parts.link(parts.name(group.value), runs, "title"),
            parts.note(
                parts.line(
                    group.environment and parts.name(group.environment),
                    difference
                    and group.value
                    and parts.link("Use as baseline", visit.address.set(baseline=group.value)),
                )
            ),
        ],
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
