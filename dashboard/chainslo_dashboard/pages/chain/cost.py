"""Where a chain's money goes."""

from chainslo_analysis import reports
from chainslo_analysis.text import wording
from chainslo_dashboard import parts, tables
from chainslo_dashboard.tables import Column
from chainslo_dashboard.visit import Node, Visit

_SHOWN = 6
_WASTED = Column(
    "Wasted", "number extra", "Spent in bad runs, on failed tries and on loops' repeats"
)
_STEPS = (
    Column("Step", "grows"),
    Column("Share"),
    Column("Per run", "number extra"),
    _WASTED,
    Column("Cost", "number"),
)
_MODELS = (
    Column("Model", "grows"),
    Column("Calls", "number"),
    Column("Failed", "number"),
    _WASTED,
    Column("Cost", "number"),
)


def cards(visit: Visit, selection: reports.Selection) -> Node:
    cost = reports.cost(visit.database, selection, conversations=0, quantiles=False)
    if not (cost.models or cost.others):
        return None
    return parts.columns("cost", _by_step(visit, cost), _by_model(visit, cost))


def _by_step(visit: Visit, cost: reports.Cost) -> Node:
    shown, more = tables.first(visit.address, "step-costs", cost.steps, _SHOWN)
    rows = [
        [
            parts.name(each.step, "Outside any step"),
            parts.line(parts.meter(each.share), wording.percent(each.share, 0)),
            wording.dollars(each.cost_per_run_usd, each.unpriced_calls),
            wording.dollars(each.wasted_cost_usd, each.wasted_unpriced_calls),
            wording.dollars(each.cost_usd, each.unpriced_calls),
        ]
        for each in shown
    ]
    content = tables.table(_STEPS, rows) if rows else parts.empty("No priced calls")
    about = "Each without the steps inside it"
    return parts.card("cost-by-step", "Cost by step", content, more, about=about)


def _by_model(visit: Visit, cost: reports.Cost) -> Node:
    shown, more = tables.first(visit.address, "models", cost.models, _SHOWN)
    rows = [
        [
            [
                parts.link(
                    parts.name(each.model, "unnamed"), visit.runs(model=each.model), "count"
                ),
                parts.note(f"{each.input_tokens:,} tokens in, {each.output_tokens:,} out"),
            ],
            f"{each.calls:,}",
            wording.percent(each.failure_rate),
            wording.dollars(each.wasted_cost_usd, each.wasted_unpriced_calls),
            [
                wording.dollars(each.cost_usd, each.unpriced_calls),
                parts.note(f"{each.unpriced_calls:,} unpriced") if each.unpriced_calls else None,
            ],
        ]
        for each in shown
    ]
    rows += [
        [
            [parts.name(each.name), parts.note("not a model")],
            "",
            "",
            "",
            wording.dollars(each.cost_usd),
        ]
        for each in cost.others[:_SHOWN]
    ]
    about = "Costliest first" + (
        f", at list prices as of {cost.prices_as_of}" if cost.prices_as_of else ""
    )
    table = tables.table(_MODELS, rows)
    return parts.card("cost-by-model", "Cost by model", table, more, about=about)
