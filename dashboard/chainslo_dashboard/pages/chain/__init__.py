"""One chain: how it is doing, and which step to fix."""

from dataclasses import replace
from datetime import timedelta

from dash import html

from chainslo_alerts.on_call import incidents
from chainslo_analysis import reports
from chainslo_analysis.questions.periods import ALL_TIME
from chainslo_analysis.text import wording
from chainslo_dashboard import announcements, controls, parts, times
from chainslo_dashboard.pages.chain import (
    compare,
    cost,
    errors,
    first_objective,
    quality,
    recovery,
    steps,
    trend,
)
from chainslo_dashboard.visit import Node, Page, Visit


def page(visit: Visit) -> Page:
    selection, database = visit.selection(), visit.database
    if not (chain := selection.chain):
        raise reports.BadQuestion("Name a chain, as in /chain?chain=NAME.")
    summary = next(iter(reports.chains(database, visit.calendar, selection)), None)
    firing = incidents.alerts(
        database,
        visit.policy,
        visit.now,
        chain=chain,
        environment=selection.environment,
        firing=True,
    )
    body = [announcements.notices(visit, selection)]
    if summary is None:
        wider = parts.link("Look at all time", visit.address.set(since=ALL_TIME, until=None))
        nothing = parts.empty("No run of this chain matches in this time range", wider)
        body += [announcements.firing(visit, firing), parts.card("nothing", None, nothing)]
        body += [trend.completion(visit, selection, chain, None)]
    else:
        funnel = next(iter(reports.funnels(database, selection)), None)
        release, comparison = compare.cards(visit, selection)
        body += [
            _totals(visit, summary),
            announcements.firing(visit, firing),
            release,
            steps.advice(visit, funnel),
            quality.suspects(visit, selection),
            steps.funnel(visit, funnel),
            quality.feedback(visit, selection),
            quality.endings(visit, selection),
            trend.completion(visit, selection, chain, summary),
            parts.columns(
                "budget-and-errors", trend.budget(visit, chain), errors.card(visit, selection)
            ),
            first_objective.card(visit, chain, selection.environment),
            cost.cards(visit, selection),
            comparison,
            parts.columns(
                "second-tries", recovery.card(visit, selection), errors.tools(visit, selection)
            ),
        ]
    heading = _heading(visit, chain, summary)
    return Page(chain, heading, body, lambda: _controls(visit, selection), 30)


def _heading(visit: Visit, chain: str, summary: reports.ChainSummary | None) -> Node:
    target = visit.policy.of(chain).completion_target
    place, selection = visit.policy.of(chain).environment, visit.selection()
    judged = summary
    if place and selection.environment is None:
        there = reports.chains(
            visit.database, visit.calendar, replace(selection, environment=place)
        )
        judged = next(iter(there), None)
    standing = parts.standing(judged.completion_rate if judged else None, target)
    runbook = visit.policy.of(chain).runbook
    actions = parts.line(
        runbook
        and html.A("Runbook", href=runbook, target="_blank", rel="noreferrer", className="button"),
        parts.link("Alerts", visit.address.to("/alerts", ("chain", "environment")), "button extra"),
        parts.link("Runs", visit.runs(), "button extra"),
    )
    crumbs = [parts.link("Overview", visit.address.to("/", ("environment",))), html.Span("Chain")]
    about = [controls.range_text(visit)]
    about += [f"target {wording.target(target)}"] if target else []
    if judged is not summary:
        rate = judged.completion_rate if judged else None
        about.append(f"{wording.percent_against(rate, target)} in {place}")
    if summary and summary.last_run_at:
        about.append(f"latest run {times.relative(visit.calendar, summary.last_run_at)}")
    return parts.heading([parts.name(chain), standing], " · ".join(about), crumbs, actions)


def _controls(visit: Visit, selection: reports.Selection) -> list[Node]:
    in_range = reports.Selection(
        since=selection.since, until=selection.until, chain=selection.chain
    )
    choices = reports.choices(visit.database, in_range)
    filters = [
        controls.choice(visit, "environment", choices.environments),
        controls.choice(visit, "version", choices.versions),
        controls.label_choice(visit, choices.labels),
    ]
    own = ("environment", "version")
    return controls.bar(visit, controls.time_range(visit), filters, own, unsaid=["chain"])


def _totals(visit: Visit, summary: reports.ChainSummary) -> Node:
    unpriced = summary.unpriced_calls
    before, calendar = visit.calendar.before(visit.selection()), visit.calendar
    last_day = (before.until or visit.now) - timedelta(microseconds=1)
    dates = f" on {times.day(calendar, before.since)} to {times.day(calendar, last_day)}"
    moved = summary.change is not None and [
        parts.change(summary.change, summary.change_is_real),
        dates,
    ]
    target = visit.policy.of(summary.chain).completion_target
    interval = wording.interval(summary.completion_low, summary.completion_high)
    wasted = wording.dollars(summary.wasted_cost_usd, summary.wasted_unpriced_calls)
    return parts.tiles(
        "totals",
        parts.tile(
            "Completion",
            wording.percent_against(summary.completion_rate, target),
            moved or interval,
        ),
        parts.tile(
            "Runs",
            f"{summary.runs:,}",
            [
                parts.count(summary.good, visit.runs(outcome="good"), "good"),
                " · ",
                parts.count(summary.bad, visit.runs(outcome="bad"), "bad"),
            ],
            visit.runs(),
        ),
        parts.tile(
            "Cost per success",
            wording.dollars(summary.cost_per_completed_run_usd, unpriced),
            f"{wording.dollars(summary.cost_per_run_usd, unpriced)} per run",
        ),
        parts.tile(
            "Spend",
            wording.dollars(summary.cost_usd, unpriced),
            parts.link(
                f"{wasted} wasted",
                visit.runs(outcome="bad", sort="cost"),
                "count",
            ),
            visit.runs(sort="cost"),
        ),
        parts.tile(
            "Median duration",
            wording.duration(summary.duration_p50_seconds),
            f"p95 {wording.duration(summary.duration_p95_seconds)}",
            visit.runs(sort="duration"),
        ),
        parts.tile(
            "Runaways", f"{summary.runaway_runs:,}", "looped or ran over", visit.link("/runaways")
        ),
    )
