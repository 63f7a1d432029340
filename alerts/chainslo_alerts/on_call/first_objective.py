"""A completion target that a chain's own history supports."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from chainslo_alerts.on_call.backtest import backtest
from chainslo_alerts.policy import PAGE, AlertKind, Policy
from chainslo_analysis.chains.summaries import proportion
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import chain_totals

HISTORY = timedelta(days=7)
_FEWEST_RUNS = 30
_ROUND_TARGETS = (0.999, 0.995, 0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5)


@dataclass(frozen=True)
class SuggestedTarget:
    target: float
    runs: int
    paged_at: list[datetime]
    """When it would have paged."""


def suggest_target(
    database: Database, policy: Policy, now: datetime, chain: str, environment: str | None
) -> SuggestedTarget | None:
    """The highest round target under the 95% interval. None with too few runs, or too bad ones."""
    selection = Selection(since=now - HISTORY, chain=chain, environment=environment)
    totals = chain_totals(database, selection, quantiles=False).get(chain)
    if totals is None or (runs := proportion(totals)).decided < _FEWEST_RUNS:
        return None
    if not (target := next((t for t in _ROUND_TARGETS if t <= (runs.interval[0] or 0)), None)):
        return None
    tried = backtest(database, policy, now - HISTORY, now, chain=chain, completion=target)
    pages = [
        each.opened_at
        for each in tried.alerts
        if (each.kind, each.severity) == (AlertKind.COMPLETION, PAGE)
        and environment in (None, each.environment)
    ]
    return SuggestedTarget(target, runs.decided, pages)
