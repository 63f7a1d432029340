"""Is every chain healthy this week?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from dash import html

from chainslo_alerts.on_call import incidents, objectives
from chainslo_alerts.policy import AlertKind
from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import announcements, controls, parts, tables, times
from chainslo_dashboard.pages import welcome
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Page, Visit

_PAGE_SIZE = 25
_MOST_ALERTS = 5000
_COLUMNS = (
    Column("Chain", "whole"),
    Column("Completion", "", "Good runs, as a share of good and bad ones"),
    Column("Change", "number", "On the week before"),
    Column("12 weeks", "weeks", "Weekly completion from 50% to 100%, oldest first"),
    Column("Budget left", "", "Of the completion objective, over its own window up to now"),
    Column("Runs", "number"),
    Column("Cost per success", "number", "What finished runs cost, over the runs that completed"),
    Column("Weakest step", "whole", "The step whose repair would gain the most completion"),
)


def page(visit: Visit) -> Page:
    database, policy = visit.database, visit.policy
    if not reports.any_runs(database):
        return welcome.page(visit)
    weeks_ago, selection = _weeks_ago(visit), _as_objectives_see_it(visit)
    week = reports.overview(
        database,
        visit.calendar,
        selection,
        policy.targets,
        default_target=policy.defaults.completion_target,
        weeks_ago=weeks_ago,
    )
    # Links from here lead to the same week's runs.
    since, until = week.start.date().isoformat(), week.end.date().isoformat() if weeks_ago else None
    in_week = replace(visit, address=visit.address.set(since=since, until=until))
    scope: dict[str, Any] = {"chain": selection.chain, "environment": selection.environment}
    firing = incidents.alerts(database, policy, visit.now, firing=True, limit=_MOST_ALERTS, **scope)
    slos = objectives.slos(database, policy, visit.now, **scope)
    return Page(
        "Overview",
        _heading(visit, week, weeks_ago, firing),
        [
            announcements.notices(in_week, in_week.selection()),
            _totals(in_week, week, firing),
            announcements.firing(visit, firing),
            _chains(visit, in_week, week, firing, slos),
        ],
        lambda: _controls(visit, in_week.selection()),
    )


def _weeks_ago(visit: Visit) -> int:
    """A link names its week by a date, so that it shows the same week when it is opened later."""
    if not (day := visit.address.get("week")):
        return visit.address.number("weeks_ago", 0, 520)
    calendar = visit.calendar
    now, then = (calendar.start_of("week", at) for at in (visit.now, calendar.range(day, None)[0]))
    return min(max(round((now - then) / timedelta(weeks=1)), 0), 520)


def _as_objectives_see_it(visit: Visit) -> reports.Selection:
    """Unless the reader chooses an environment, each chain is shown in that of its objective."""
    selection, policy = visit.selection(), visit.policy
    if selection.environment is not None or not any(each.environment for each in policy.each()):
        return selection
    recent = reports.Selection(since=visit.now - timedelta(weeks=_weeks_ago(visit) + 13))
    chains = reports.choices(visit.database, recent).chains
    return replace(
        selection, only_in={c: place for c in chains if (place := policy.of(c).environment)}
    )


def _heading(
    visit: Visit, week: reports.Overview, weeks_ago: int, firing: Sequence[incidents.TrackedAlert]
) -> Node:
    paging = {each.chain for each in firing if each.severity == "page" and not weeks_ago}
    rated = [row for row in week.chains if row.summary.completion_rate is not None]
    targeted = [row for row in rated if row.target is not None]
    when = "this week" if not weeks_ago else "last week" if weeks_ago == 1 else "that week"
    under, be = week.chains_under_target, ("was", "were") if weeks_ago else ("is", "are")
    if under:
        chains = wording.counted(len(week.chains), "chain")
        tone, headline = "bad", f"{under:,} of {chains} {be[under > 1]} under target {when}"
    elif paging:
        tone, headline = (
            "bad",
            f"Paging now: {wording.listed(sorted(c or 'all chains' for c in paging), 2)}",
        )
    elif targeted:
        which = "chain" if len(targeted) == len(rated) else "chain with a target"
        ran = "" if len(rated) == len(week.chains) else " that ran"
        tone, headline = "good", f"Every {which}{ran} {be[0]} on target {when}"
    elif rated:
        tone, headline = "plain", f"{wording.counted(len(rated), 'chain')} ran {when}"
    else:
        tone, headline = "plain", f"No run finished {when}"

    under_it: list[Node] = [f"Week of Monday {times.day(visit.calendar, week.start)}"]
    if idle := len(week.chains) - len(rated):
        under_it.append(f" · {wording.counted(idle, 'chain')} with no finished run")
    if rated and not targeted:
        under_it += [" · Set ", html.Code("slo.completion"), " in the config to give them a target"]
    here = visit.address.set(page=None, weeks_ago=None, week=None)
    earlier, later = ((week.start.date() + timedelta(weeks=n)).isoformat() for n in (-1, 1))
    steps = [("← Earlier", here.set(week=earlier), False)]
    steps += (
        [("Later →", here.set(week=later) if weeks_ago > 1 else here, False)] if weeks_ago else []
    )
    steps += [("This week", here, not weeks_ago)]
    title = html.Span(headline, className=f"headline {tone}")
    return parts.heading(title, under_it, aside=parts.switch(steps))


def _controls(visit: Visit, week: reports.Selection) -> list[Node]:
    calendar = visit.calendar
    recent = reports.Selection(since=calendar.shift("week", week.since, -1), until=week.until)
    choices = reports.choices(visit.database, recent)
    filters = [
        controls.choice(visit, "environment", choices.environments),
        controls.label_choice(visit, choices.labels),
    ]
    return controls.bar(
        visit, controls.search(visit, "find", "Find a chain"), filters, ["environment"]
    )


def _totals(visit: Visit, week: reports.Overview, firing: Sequence[incidents.TrackedAlert]) -> Node:
    unpriced = max((row.summary.unpriced_calls for row in week.chains), default=0)
    pages = len([alert for alert in firing if alert.severity == "page"])
    return parts.tiles(
        "totals",
        parts.tile("Completion", wording.percent(week.completion_rate), "all chains together"),
        parts.tile("Runs", f"{week.runs:,}", "started in the week", visit.runs()),
        parts.tile(
            "Spend",
            wording.dollars(week.cost_usd, unpriced),
            "in the week",
            visit.runs(sort="cost"),
        ),
        parts.tile(
            "Wasted",
            wording.dollars(
                week.wasted_cost_usd, sum(row.summary.wasted_unpriced_calls for row in week.chains)
            ),
            "on bad runs, retries and loops",
            visit.runs(outcome="bad", sort="cost"),
        ),
        parts.tile(
            "Runaways", f"{week.runaway_runs:,}", "looped or ran over", visit.link("/runaways")
        ),
        parts.tile(
            "Firing now",
            f"{len(firing):,}",
            f"{pages:,} paging" if pages else "tickets only" if firing else "no alerts",
            visit.address.to("/alerts", ("environment",)),
        ),
    )


def _chains(
    visit: Visit,
    in_week: Visit,
    week: reports.Overview,
    firing: Sequence[incidents.TrackedAlert],
    slos: Sequence[objectives.Slo],
) -> Node:
    alerts, budgets = defaultdict(list), defaultdict(list)
    for alert in firing:
        alerts[alert.chain].append(alert)
    for slo in slos:
        if (
            slo.objective == AlertKind.COMPLETION
            and not slo.label
            and slo.budget_remaining is not None
        ):
            budgets[slo.chain].append(slo.budget_remaining)

    wanted = (visit.address.get("find") or "").casefold()
    found = [row for row in week.chains if wanted in row.summary.chain.casefold()]
    if week.end > visit.now:
        paging = {alert.chain for alert in firing if alert.severity == "page"}
        found.sort(key=lambda row: row.summary.chain not in paging)
    troubled = [row for row in found if _is_under(row) or alerts[row.summary.chain]]
    show, here = visit.address.word("show", ("all", "attention")), visit.address.set(page=None)
    shown, pager = tables.paged(visit.address, found if show == "all" else troubled, _PAGE_SIZE)
    rows = [
        _row(in_week, row, alerts[row.summary.chain], min(budgets[row.summary.chain], default=None))
        for row in shown
    ]
    nothing = "No chain needs attention" if found else "No chain matches"
    return parts.card(
        "chains",
        "Chains",
        tables.table(_COLUMNS, rows, "stacks chains") if rows else parts.empty(nothing),
        pager,
        about="Worst first",
        aside=parts.switch(
            [
                (f"All {len(found):,}", here.set(show=None), show == "all"),
                (f"Need attention {len(troubled):,}", here.set(show="attention"), show != "all"),
            ]
        ),
    )


def _is_under(row: reports.ChainWeek) -> bool:
    return row.above_target is not None and row.above_target < 0


def _row(
    visit: Visit,
    row: reports.ChainWeek,
    alerts: Sequence[incidents.TrackedAlert],
    budget_left: float | None,
) -> list[Node]:
    summary, chain = row.summary, row.summary.chain
    place = visit.policy.of(chain).environment
    if place and visit.address.get("environment") is None:
        visit = replace(visit, address=visit.address.set(environment=place))
    marks = [parts.standing(summary.completion_rate, row.target)]
    if alerts:
        paging = any(alert.severity == "page" for alert in alerts)
        mark = parts.badge(f"{len(alerts):,} firing", "bad" if paging else "warn")
        marks.append(parts.link(mark, visit.address.to("/alerts", ()).set(chain=chain)))
    rate = html.Div(
        wording.percent_against(summary.completion_rate, row.target),
        className="rate under" if _is_under(row) else "rate",
        title=f"95% interval: {wording.interval(summary.completion_low, summary.completion_high)}",
    )
    title = parts.link(parts.name(chain), visit.link("/chain", chain=chain), "title")
    return [
        [title, parts.line(*marks)],
        [
            rate,
            row.target
            and parts.note(
                f"target {wording.target(row.target)}" + (f" in {place}" if place else "")
            ),
        ],
        parts.change(summary.change, summary.change_is_real),
        html.Div([_week(visit, each, row.target) for each in row.weeks], className="strip"),
        parts.budget(budget_left),
        [
            parts.count(summary.runs, visit.runs(chain=chain)),
            parts.note(parts.count(summary.bad, visit.runs(chain=chain, outcome="bad"), "bad")),
        ],
        wording.dollars(summary.cost_per_completed_run_usd, summary.unpriced_calls),
        _weakest(visit, row.weakest),
    ]


def _week(visit: Visit, week: reports.Bucket, target: float | None) -> Node:
    rate, when = week.completion_rate, f"Week of {times.day(visit.calendar, week.start)}"
    if rate is None:
        return html.Span(className="none", title=f"{when}: no finished run")
    height: Any = {"--rate": round(rate, 4)}
    return html.A(
        href=str(visit.link("/chain", chain=week.chain, since=week.start, until=week.end)),
        className="plain" if target is None else "under" if rate < target else "met",
        style=height,
        title=f"{when}: {wording.percent(rate)}, {wording.counted(week.runs, 'run')}",
        tabIndex=-1,
    )


def _weakest(visit: Visit, step: reports.FunnelStep | None) -> Node:
    if step is None:
        return None
    stopped = visit.runs(chain=step.chain, stopped_at=step.step, outcome="bad")
    gain = f"{'up to ' if step.gain_is_upper_bound else ''}{wording.points(step.gain)} pts if fixed"
    return [parts.link(parts.name(step.step), stopped, "step"), parts.note(gain)]
