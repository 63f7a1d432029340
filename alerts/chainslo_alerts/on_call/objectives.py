"""How each objective stands: for the API, the dashboard and Prometheus."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from chainslo_alerts.policy import AlertKind, ChainPolicy, Objective, Policy, UnjudgedBy
from chainslo_alerts.rule.burn_rate import DAY, HOUR, budget_left, is_too_thin
from chainslo_analysis.text import wording
from chainslo_storage.alerting.counts import Counts, Slices, count_slices
from chainslo_storage.alerting.incidents import Incident, latest_incidents
from chainslo_storage.alerting.judged_runs import (
    FEEDBACK_OBJECTIVE,
    Series,
    feedback_name,
    split_label,
)
from chainslo_storage.clock import microseconds
from chainslo_storage.database import Database

State = Literal["burning", "spent", "unjudged", "no_data", "too_few_runs", "ok"]

# Every six hours over 28 days.
_BURN_DOWN_STEPS = 112
_OF_EVERY_ENVIRONMENT = (UnjudgedBy.CHAIN, UnjudgedBy.TOO_MANY_CHAINS)


@dataclass(frozen=True)
class Slo:
    """One objective of one chain in one environment, over its trailing window."""

    chain: str
    environment: str
    objective: str

    feedback: str | None
    """For the objective `feedback`, its name."""

    target: float

    under: float | None
    """Dollars for cost, and seconds for duration."""

    window_seconds: float
    good_runs: int
    bad_runs: int

    unpriced_runs: int
    """Left out of a cost objective, since their cost is not fully known."""

    attained: float | None

    budget_remaining: float | None
    """The share of the error budget that is left, below zero when it is overspent."""

    burn_rate: float | None
    """The last hour's share of bad runs, as a multiple of the share that the target allows."""

    exhausted_at: datetime | None
    """When the budget runs out if the last hour goes on. None if it does not, or already has."""

    state: State
    too_few_runs: bool

    note: str | None
    """What a reader must know before trusting these figures."""

    label: str | None = None
    """`key:value`, for one value of the chain's `slo.by`."""

    @property
    def name(self) -> str:
        """Tells a chain's objectives apart, as in `cost` and `feedback:thumbs`."""
        return FEEDBACK_OBJECTIVE + self.feedback if self.feedback else self.objective


@dataclass(frozen=True)
class BudgetPoint:
    at: datetime
    budget_remaining: float | None


@dataclass(frozen=True)
class BurnDown:
    chain: str
    environment: str
    objective: str

    points: tuple[BudgetPoint, ...]
    """The budget left over the window that ended at each moment, through the last window."""


def slos(
    database: Database,
    policy: Policy,
    now: datetime,
    *,
    chain: str | None = None,
    environment: str | None = None,
) -> list[Slo]:
    """Return the objectives of every chain that has runs in its window or a place in the config."""
    windows = {each.window for each in policy.each() if each.objectives}
    if not windows:
        return []
    end = microseconds(now)
    cuts = [end - HOUR, *(end - days * DAY for days in range(1, 8))]
    cuts += [microseconds(now - window) for window in windows]
    slices = count_slices(database, policy.thresholds(), cuts, end, chain)
    # An objective that cannot see is listed, though it has no runs to show.
    active, firing = set(slices), defaultdict(list)
    for each in latest_incidents(database).values():
        if each.firing:
            firing[each.chain].append(each)
            if each.kind == AlertKind.UNJUDGED and each.rule not in _OF_EVERY_ENVIRONMENT:
                active.add(Series(each.chain, each.environment))
    listed = _listed(policy, active, chain, environment)
    if any(each.by for each in policy.each()):
        values = count_slices(
            database, replace(policy.thresholds(), by_label=True), cuts, end, chain
        )
        wholes, slices = set(listed), slices | values
        listed += sorted(
            e for e in values if Series(e.chain, split_label(e.environment)[0]) in wholes
        )
    return [
        _slo(series, own, objective, slices.get(series, Slices()), now, firing[series.chain])
        for series in listed
        for own in [policy.of(series.chain)]
        for objective in own.objectives.values()
    ]


def burn_downs(
    database: Database, policy: Policy, now: datetime, chain: str, environment: str | None = None
) -> list[BurnDown]:
    own = policy.of(chain)
    if not own.objectives:
        return []
    moments = [now - own.window * n / _BURN_DOWN_STEPS for n in range(2 * _BURN_DOWN_STEPS, -1, -1)]
    if own.window >= _BURN_DOWN_STEPS * timedelta(hours=1):
        # Whole hours are remembered. The last point's window stays the objective's own.
        exact = (now, now - own.window)
        moments = [
            e if e in exact else e.replace(minute=0, second=0, microsecond=0) for e in moments
        ]
    cuts = [microseconds(moment) for moment in moments]
    slices = count_slices(database, policy.thresholds(), cuts[:-1], cuts[-1], chain)
    spans = list(zip(moments[_BURN_DOWN_STEPS:], cuts, cuts[_BURN_DOWN_STEPS:], strict=False))
    return [
        BurnDown(
            *series,
            name,
            tuple(
                BudgetPoint(at, budget_left(objective.budget, runs.between(name, since, until)))
                for at, since, until in spans
            ),
        )
        for series in _listed(policy, slices, chain, environment)
        for runs in [slices.get(series, Slices())]
        for name, objective in own.objectives.items()
    ]


def _listed(
    policy: Policy, active: Collection[Series], chain: str | None, environment: str | None
) -> list[Series]:
    found = {series for series in active if policy.of(series.chain).covers(series.environment)}
    silent = policy.chains.keys() - {series.chain for series in found}
    found |= {Series(name, policy.of(name).environment or "") for name in silent}
    return sorted(
        series
        for series in found
        if chain in (None, series.chain) and environment in (None, series.environment)
    )


def _slo(
    series: Series,
    chain: ChainPolicy,
    objective: Objective,
    runs: Slices,
    now: datetime,
    firing: Sequence[Incident],
) -> Slo:
    """`firing` holds the chain's open incidents."""
    burning = any(
        (each.kind, each.environment) == (objective.name, series.environment) for each in firing
    )
    blind = [each.summary for each in firing if _blinds(each, objective, series.environment)]
    end, budget = microseconds(now), objective.budget
    whole = runs.between(objective.name, microseconds(now - chain.window), end)
    hour = runs.between(objective.name, end - HOUR, end)
    week = runs.between(objective.name, end - 7 * DAY, end).runs
    # A chain that began on Thursday has not had a quiet Monday.
    days = min(max(-((min(runs, default=end) - end) // DAY), 1), 7)
    thin = whole.decided > 0 and is_too_thin(budget, week, week / days)
    left, (place, label) = budget_left(budget, whole), split_label(series.environment)
    return Slo(
        chain=series.chain,
        environment=place,
        label=label,
        objective=objective.kind,
        feedback=feedback_name(objective.name),
        target=objective.target,
        under=objective.under,
        window_seconds=chain.window.total_seconds(),
        good_runs=whole.decided - whole.bad,
        bad_runs=whole.bad,
        unpriced_runs=whole.unpriced,
        attained=(whole.decided - whole.bad) / whole.decided if whole.decided else None,
        budget_remaining=left,
        burn_rate=round(hour.bad / hour.runs / budget, 9) if hour.runs else None,
        exhausted_at=_exhausted_at(budget, whole, hour, chain.window, now),
        state=_state(burning, bool(blind), left, thin),
        too_few_runs=thin,
        note=_note(objective, whole, week if thin else None, blind),
    )


def _blinds(incident: Incident, objective: Objective, environment: str) -> bool:
    if incident.kind != AlertKind.UNJUDGED:
        return False
    if incident.rule in _OF_EVERY_ENVIRONMENT:
        return True
    concerns = incident.rule != UnjudgedBy.UNPRICED or objective.name == AlertKind.COST
    return concerns and incident.environment == environment


def _state(burning: bool, blind: bool, left: float | None, thin: bool) -> State:
    if burning:
        return "burning"
    if left is not None and left < 0:
        return "spent"
    if blind:
        return "unjudged"
    if left is None:
        return "no_data"
    return "too_few_runs" if thin else "ok"


def _exhausted_at(
    budget: float, whole: Counts, hour: Counts, window: timedelta, now: datetime
) -> datetime | None:
    """Each run adds to the budget as well, so only the bad runs beyond their share drain it."""
    spare = budget * whole.decided - whole.bad
    drain = round(hour.bad - budget * hour.runs, 9)
    if spare < 0 or drain <= 0 or spare / drain > window / timedelta(hours=1):
        return None
    return now + timedelta(hours=spare / drain)


def _note(
    objective: Objective, whole: Counts, thin_week: int | None, blind: Sequence[str]
) -> str | None:
    notes = list(blind)
    if thin_week is not None:
        notes.append(
            f"With {wording.counted(thin_week, 'run')} in the last 7 days, there are too few to "
            f"judge a target of {wording.target(objective.target)}: a real drop may raise no alert."
        )
        if objective.name == AlertKind.COMPLETION:
            notes.append("page_after_failures pages on bad runs in a row at any volume.")
    if whole.unpriced:
        notes.append(f"Left out for unpriced calls: {wording.counted(whole.unpriced, 'run')}.")
    return " ".join(notes) or None
