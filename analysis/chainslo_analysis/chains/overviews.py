"""Every chain's week at a glance, in the same few queries however many chains there are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from math import inf

from chainslo._judging.patterns import is_pattern, key_for
from chainslo_analysis.chains.summaries import ChainSummary, chain_summary
from chainslo_analysis.chains.trends import Bucket, buckets
from chainslo_analysis.chains.weakest_link import FunnelStep, funnels
from chainslo_analysis.questions.periods import Calendar
from chainslo_analysis.stats.rates import Proportion, change
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import Totals, chain_totals, period_counts

_USUAL_TARGET = 0.9


@dataclass(frozen=True)
class ChainWeek:
    summary: ChainSummary
    """The week's. Its `change` is on the week before."""
    target: float | None
    above_target: float | None
    weeks: list[Bucket]
    """Oldest first, ending with this one."""
    weakest: FunnelStep | None


@dataclass(frozen=True)
class Overview:
    start: datetime
    end: datetime
    chains: list[ChainWeek]
    """Worst first; those with no rate this week last."""
    runs: int
    completion_rate: float | None
    cost_usd: float
    wasted_cost_usd: float
    runaway_runs: int
    chains_under_target: int


def overview(
    database: Database,
    calendar: Calendar,
    selection: Selection,
    targets: Mapping[str, float | None] | None = None,
    *,
    default_target: float | None = None,
    weeks: int = 12,
    weeks_ago: int = 0,
) -> Overview:
    """Report on one calendar week; the selection's own time range is not used.

    A chain is listed if it ran in the last `weeks` weeks or is named in `targets`.
    """
    start = calendar.shift("week", calendar.start_of("week", calendar.now), -weeks_ago)
    edges = calendar.edges("week", calendar.shift("week", start, 1 - max(weeks, 2)), start)
    week = replace(selection, since=start, until=edges[-1])
    strip = replace(week, since=edges[0])
    totals = chain_totals(database, week, quantiles=False)
    past = period_counts(database, replace(strip, until=start), edges[:-2])
    counts = past | {(chain, start): total for chain, total in totals.items()}
    weakest = {funnel.chain: funnel.weakest for funnel in funnels(database, week, durations=False)}

    targets = targets or {}
    named = {
        chain for chain in targets if selection.chain in (None, chain) and not is_pattern(chain)
    }
    rows = []
    for chain in named | {chain for chain, _ in counts}:
        history = buckets(chain, counts, edges, calendar, strip)
        summary = chain_summary(
            chain, totals.get(chain, Totals()), Proportion(history[-2].good, history[-2].bad)
        )
        target = targets.get(key_for(chain, targets) or "", default_target)
        above = change(summary.completion_rate, target)
        rows.append(ChainWeek(summary, target, above, history[-weeks:], weakest.get(chain)))

    every = totals.values()
    return Overview(
        start=start.astimezone(calendar.zone),
        end=edges[-1].astimezone(calendar.zone),
        chains=sorted(rows, key=_worst_first),
        runs=sum(total.runs for total in every),
        completion_rate=Proportion(sum(t.good for t in every), sum(t.bad for t in every)).rate,
        cost_usd=sum(total.cost_usd for total in every),
        wasted_cost_usd=sum(total.wasted_cost_usd for total in every),
        runaway_runs=sum(total.runaway_runs for total in every),
        chains_under_target=sum((row.above_target or 0) < 0 for row in rows),
    )


def _worst_first(row: ChainWeek) -> tuple[float, float, str]:
    rate = row.summary.completion_rate
    # With no target, a chain is as far under as it would be with a usual one.
    above = change(rate, row.target or _USUAL_TARGET) or 0
    return min(above, 0), inf if rate is None else rate, row.summary.chain
