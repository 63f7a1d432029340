"""Calls and money, by model, tool and conversation."""

from dataclasses import dataclass

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection, dollars, read, undated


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
    columns = {
        "model": undated("used.name"),
        "calls": "sum(used.calls + used.errors)",
        "failures": "sum(used.failures)",
        "input_tokens": "sum(used.input_tokens)",
        "output_tokens": "sum(used.output_tokens)",
        "cost_usd": dollars("used.cost_usd"),
        "unpriced_calls": "sum(used.unpriced_calls)",
        "wasted_cost_usd": dollars(
            "multiIf(verdict = 'bad', used.cost_usd, verdict = 'good', "
            "arraySum(each -> each.cost_usd * (each.model = used.name), waste), 0)"
        ),
        "wasted_unpriced_calls": "sumIf(used.unpriced_calls, verdict = 'bad')",
    }
    tail = "GROUP BY _model ORDER BY _cost_usd DESC, _calls DESC, _model"
    rows = read(database, selection, columns, join="models AS used", tail=tail)
    return [ModelTotals(**row) for row in rows]


def tool_totals(database: Database, selection: Selection) -> list[ToolTotals]:
    columns = {
        "tool": "used.name",
        "calls": "sum(used.calls)",
        "failures": "sum(used.errors)",
        "runs": "count()",
    }
    tail = "GROUP BY _tool ORDER BY _failures DESC, _calls DESC, _tool"
    rows = read(database, selection, columns, join="tools AS used", tail=tail)
    return [ToolTotals(**row) for row in rows]


def unpriced_models(database: Database, selection: Selection) -> list[UnpricedModel]:
    rows = read(
        database,
        selection,
        {
            "model": "used.name",
            "calls": "sum(used.unpriced_calls)",
            "runs": "count()",
            "lacks_usage": "toBool(max(has(unmetered_models, used.name)))",
        },
        join="models AS used",
        where="used.unpriced_calls > 0",
        tail="GROUP BY _model ORDER BY _calls DESC, _model",
    )
    return [UnpricedModel(**row) for row in rows]


def other_costs(database: Database, selection: Selection) -> list[OtherCostTotals]:
    columns = {"name": "other.name", "cost_usd": dollars("other.cost_usd"), "runs": "count()"}
    tail = "GROUP BY _name ORDER BY _cost_usd DESC, _name"
    rows = read(database, selection, columns, join="other_costs AS other", tail=tail)
    return [OtherCostTotals(**row) for row in rows]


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
    columns = {
        "chain": "chain",
        "step": "entry.1",
        "unpriced_calls": "sum(entry.2)",
        "wasted_cost_usd": dollars("entry.3"),
        "wasted_unpriced_calls": "sumIf(entry.2, verdict = 'bad')",
    }
    rows = read(database, selection, columns, join=entries, tail="GROUP BY chain, _step")
    return [StepSpending(**row) for row in rows]


def dearest_conversations(
    database: Database, selection: Selection, most: int
) -> list[ConversationCost]:
    columns = {
        "conversation_id": "conversation_id",
        "runs": "count()",
        "cost_usd": dollars("cost_usd"),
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
