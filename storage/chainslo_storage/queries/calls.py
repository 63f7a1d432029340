"""Calls and money, by model, tool and conversation."""

from dataclasses import dataclass

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection, read, undated
from chainslo_storage.queries.sums import Figure, add_up, count, dollars, total


@dataclass(frozen=True)
class ModelTotals:
    model: str
    """Without its date, so that failed calls count with the answered ones."""
    calls: int
    """Answered or not."""
    failures: int
    """Calls that raised, were cancelled or were blocked."""
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unpriced_calls: int
    wasted_cost_usd: float
    wasted_unpriced_calls: int


@dataclass(frozen=True)
class OtherCostTotals:
    name: str
    """As given to `record_cost()`, or a tool in `tool_prices`."""
    cost_usd: float
    runs: int


@dataclass(frozen=True)
class StepSpending:
    chain: str
    step: str
    unpriced_calls: int
    wasted_cost_usd: float
    wasted_unpriced_calls: int


@dataclass(frozen=True)
class ToolTotals:
    tool: str
    calls: int
    failures: int
    runs: int


@dataclass(frozen=True)
class UnpricedModel:
    model: str
    calls: int
    runs: int
    lacks_usage: bool
    """Some of its calls gave no token counts, so no price would help those."""


@dataclass(frozen=True)
class ConversationCost:
    conversation_id: str
    runs: int
    cost_usd: float
    unpriced_calls: int


def model_totals(database: Database, selection: Selection) -> list[ModelTotals]:
    figures = {
        "calls": total("used.calls + used.errors"),
        "failures": total("used.failures"),
        "input_tokens": total("used.input_tokens"),
        "output_tokens": total("used.output_tokens"),
        "cost_usd": dollars("used.cost_usd"),
        "unpriced_calls": total("used.unpriced_calls"),
        "wasted_cost_usd": dollars(
            "multiIf(verdict = 'bad', used.cost_usd, verdict = 'good', "
            "arraySum(each -> each.cost_usd * (each.model = used.name), waste), 0)"
        ),
        "wasted_unpriced_calls": total("used.unpriced_calls", "verdict = 'bad'"),
    }
    keys = {"model": undated("used.name")}
    rows = add_up(database, selection, keys, figures, join="models AS used")
    found = (ModelTotals(**row) for row in rows)
    return sorted(found, key=lambda each: (-each.cost_usd, -each.calls, each.model))


def tool_totals(database: Database, selection: Selection) -> list[ToolTotals]:
    figures = {"calls": total("used.calls"), "failures": total("used.errors"), "runs": count()}
    rows = add_up(database, selection, {"tool": "used.name"}, figures, join="tools AS used")
    found = (ToolTotals(**row) for row in rows)
    return sorted(found, key=lambda each: (-each.failures, -each.calls, each.tool))


def unpriced_models(database: Database, selection: Selection) -> list[UnpricedModel]:
    figures = {
        "calls": total("used.unpriced_calls"),
        "runs": count(),
        "lacks_usage": Figure("max(has(unmetered_models, used.name))", any),
    }
    keys, unpriced = {"model": "used.name"}, "used.unpriced_calls > 0"
    rows = add_up(database, selection, keys, figures, join="models AS used", where=unpriced)
    return sorted((UnpricedModel(**row) for row in rows), key=lambda e: (-e.calls, e.model))


def other_costs(database: Database, selection: Selection) -> list[OtherCostTotals]:
    figures = {"cost_usd": dollars("other.cost_usd"), "runs": count()}
    rows = add_up(database, selection, {"name": "other.name"}, figures, join="other_costs AS other")
    return sorted((OtherCostTotals(**row) for row in rows), key=lambda e: (-e.cost_usd, e.name))


def step_spending(database: Database, selection: Selection) -> list[StepSpending]:
    """Only steps with waste or unpriced calls. The empty step is outside any."""
    entries = """arrayConcat(
        arrayMap(each -> (toString(each.name), each.calls, 0.), unpriced_steps),
        multiIf(
            verdict = 'good', arrayMap(each -> (toString(each.step), 0, each.cost_usd), waste),
            verdict != 'bad', [],
            arrayPushBack(
                arrayMap(each -> (toString(each.name), 0, each.cost_usd), steps),
                ('', 0, cost_usd - arraySum(steps.cost_usd))
            )
        )
    ) AS entry"""
    figures = {
        "unpriced_calls": total("entry.2"),
        "wasted_cost_usd": dollars("entry.3"),
        "wasted_unpriced_calls": total("entry.2", "verdict = 'bad'"),
    }
    rows = add_up(database, selection, {"chain": "chain", "step": "entry.1"}, figures, join=entries)
    return [StepSpending(**row) for row in rows]


def dearest_conversations(
    database: Database, selection: Selection, most: int
) -> list[ConversationCost]:
    columns = {
        "conversation_id": "conversation_id",
        "runs": "count()",
        "cost_usd": "round(sum(cost_usd), 9)",
        "unpriced_calls": "sum(unpriced_calls)",
    }
    rows = read(
        database,
        selection,
        columns,
        where="conversation_id != ''",
        tail="GROUP BY conversation_id ORDER BY _cost_usd DESC, conversation_id "
        "LIMIT {most:UInt32}",
        parameters={"most": most},
    )
    return [ConversationCost(**row) for row in rows]
