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
        {"model": "used.name", "calls": "sum(used.unpriced_calls)", "runs": "count()"},
        join="models AS used",
        where="used.unpriced_calls > 0",
        tail="GROUP BY _model ORDER BY _calls DESC, _model",
    )
    return [UnpricedModel(**row) for row in rows]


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
