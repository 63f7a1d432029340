"""Where the money goes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

from chainslo_analysis.chains.failures import ModelUse, models
from chainslo_analysis.chains.summaries import Performance, performance_fields
from chainslo_analysis.stats.rates import ratio
from chainslo_storage.database import Database
from chainslo_storage.queries.calls import (
    ConversationCost,
    OtherCostTotals,
    StepSpending,
    UnpricedModel,
    dearest_conversations,
    other_costs,
    step_spending,
    unpriced_models,
)
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.steps import step_totals
from chainslo_storage.queries.totals import Totals, chain_totals
from chainslo_storage.rollup.rates import catalogue_date

# Sums are kept to the nanodollar, so less than this is rounding.
_DUST = 1e-7


@dataclass(frozen=True)
class StepCost:
    chain: str
    step: str | None
    """None for calls made outside any step. A step's cost leaves out its inner steps'."""
    cost_usd: float
    cost_per_run_usd: float | None
    share: float | None
    """Of its chain's cost."""
    unpriced_calls: int
    wasted_cost_usd: float
    wasted_unpriced_calls: int


@dataclass(frozen=True)
class Cost:
    """Every list but `chains` has the dearest first."""

    cost_usd: float
    wasted_cost_usd: float
    wasted_unpriced_calls: int
    unpriced_calls: int
    chains: list[Performance]
    steps: list[StepCost]
    models: list[ModelUse]
    conversations: list[ConversationCost]
    unpriced_models: list[UnpricedModel]
    others: list[OtherCostTotals]
    prices_as_of: date | None
    """When the catalogue in use was last known to be right."""


def _step_cost(name: str | None, spent: float, total: Totals, more: StepSpending) -> StepCost:
    return StepCost(
        more.chain,
        name,
        spent,
        ratio(spent, total.runs),
        ratio(spent, total.cost_usd),
        more.unpriced_calls,
        abs(more.wasted_cost_usd),
        more.wasted_unpriced_calls,
    )


def cost(
    database: Database, selection: Selection, conversations: int = 20, *, quantiles: bool = True
) -> Cost:
    by_step: dict[str, dict[str | None, float]] = defaultdict(dict)
    for step in step_totals(database, selection, quantiles=False):
        by_step[step.chain][step.step] = step.cost_usd
    totals = chain_totals(database, selection, quantiles=quantiles)
    spending = {(each.chain, each.step): each for each in step_spending(database, selection)}
    steps = []
    for chain, total in totals.items():
        by_step[chain][None] = round(total.cost_usd - sum(by_step[chain].values()), 9)
        for name, spent in by_step[chain].items():
            more = spending.get((chain, name or "")) or StepSpending(chain, "", 0, 0, 0)
            if spent > (0 if name else _DUST) or more.unpriced_calls:
                steps.append(_step_cost(name, abs(spent), total, more))
    return Cost(
        cost_usd=round(sum(total.cost_usd for total in totals.values()), 9),
        wasted_cost_usd=round(sum(total.wasted_cost_usd for total in totals.values()), 9),
        wasted_unpriced_calls=sum(total.wasted_unpriced_calls for total in totals.values()),
        unpriced_calls=sum(total.unpriced_calls for total in totals.values()),
        chains=[Performance(**performance_fields(chain, total)) for chain, total in totals.items()],
        steps=sorted(steps, key=lambda each: (-each.cost_usd, each.chain, each.step or "")),
        models=models(database, selection),
        conversations=dearest_conversations(database, selection, conversations)
        if conversations
        else [],
        unpriced_models=unpriced_models(database, selection),
        others=other_costs(database, selection),
        prices_as_of=catalogue_date(database),
    )
