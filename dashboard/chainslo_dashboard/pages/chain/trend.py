"""A chain over time: completion, outcomes and the error budget."""

from dataclasses import replace

from dash import html

from chainslo_alerts.on_call import objectives
from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import charts, controls, outcomes, parts, tables, times
from chainslo_dashboard.pages.objectives import goal
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

# A chart shows at least this many periods, so that a short range has its history beside it.
_PERIODS: dict[reports.Period, tuple[str, int]] = {
    "week": ("Weekly", 12),
    "day": ("Daily", 28),
    "hour": ("Hourly", 48),
}
_MOST_POINTS = 750
_MOST_BUDGETS = 6


def completion(
    visit: Visit, selection: reports.Selection, chain: str, summary: reports.ChainSummary | None
) -> Node:
    calendar, period = visit.calendar, visit.address.word("bucket", list(_PERIODS))
    last = calendar.start_of(period, min(selection.until or visit.now, visit.now))
    earliest = calendar.shift(period, last, -_MOST_POINTS)
    usual = calendar.shift(period, last, 1 - _PERIODS[period][1])
    first_run = summary.first_run_at if summary else None
    since = max(
        min(calendar.start_of(period, first_run or usual), usual),
        earliest,
        reports.Selection().since,
    )
    charted = replace(selection, since=since)
    buckets = reports.completion(visit.database, calendar, charted, period)
    if not buckets and summary is None:
        return None

    def title(bucket: reports.Bucket) -> str:
        if period == "hour":
            return times.minute(calendar, bucket.start)
        return ("Week of " if period == "week" else "") + times.day(calendar, bucket.start)

    content = [parts.empty("No runs in these periods")]
    if buckets:
        versions = [v for v in reports.version_markers(visit.database, charted) if v.version]
        target = visit.policy.of(chain).completion_target
        content = [
            charts.completion(visit, buckets, title, target, versions),
            html.H3("Runs by outcome"),
            charts.outcomes(visit, buckets, title),
        ]
    return parts.card(
        "trend",
        "Completion",
        *content,
        _legend(visit, summary, buckets),
        about=f"Since {times.day(calendar, since)}, with its 95% interval and new versions. "
        "A point leads to its runs.",
        aside=parts.switch(
            (text, visit.address.set(bucket=key), key == period)
            for key, (text, _) in _PERIODS.items()
        ),
    )


def _legend(
    visit: Visit, summary: reports.ChainSummary | None, buckets: list[reports.Bucket]
) -> Node:
    counts = summary.outcomes if summary else {}
    entries = [
        parts.line(
            outcomes.outcome(name), parts.count(counts.get(name, 0), visit.runs(outcome=name))
        )
        for name in outcomes.LOOKS
        if counts.get(name) or any(bucket.outcomes[name] for bucket in buckets)
    ]
    return html.Footer([parts.quiet(controls.range_text(visit)), *entries], className="legend")


def budget(visit: Visit, chain: str) -> Node:
    asked, environment = (visit.database, visit.policy, visit.now), visit.address.get("environment")
    slos = objectives.slos(*asked, chain=chain, environment=environment)
    if not slos:
        advice = [
            "Set ",
            html.Code("slo"),
            " in the config to get a budget, and pages when it burns.",
        ]
        return parts.card("budget", "Error budget", parts.empty("No objective applies", advice))
    burn_downs = objectives.burn_downs(*asked, chain, environment)[:_MOST_BUDGETS]
    shown, more = tables.first(visit.address, "budgets", slos, _MOST_BUDGETS)
    rows = [
        [
            [goal(slo), parts.note(parts.name(slo.environment, ""))],
            wording.percent(slo.attained),
            parts.budget(slo.budget_remaining),
        ]
        for slo in shown
    ]
    columns = (Column("Objective", "grows"), Column("Attained", "number"), Column("Budget left"))
    known = any(point.budget_remaining is not None for each in burn_downs for point in each.points)
    return parts.card(
        "budget",
        "Error budget",
        charts.burn_down(visit, burn_downs) if known else None,
        tables.table(columns, rows),
        more,
        about=f"What was left over a trailing {wording.length(visit.policy.of(chain).window)}",
    )
