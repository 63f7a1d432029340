"""Why runs stop, and how often tools and models fail."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from chainslo_storage.database import Database
from chainslo_storage.queries.calls import ModelTotals, ToolTotals, model_totals, tool_totals
from chainslo_storage.queries.errors import Stop, stops
from chainslo_storage.queries.selection import Selection


@dataclass(frozen=True)
class ErrorClass:
    chain: str
    error: str
    error_types: list[str]
    runs: int
    share: float
    """Of the chain's bad runs."""
    steps: dict[str, int]
    """Where they stopped, commonest first."""
    last_run_at: datetime
    last_run_id: str


@dataclass(frozen=True)
class ModelUse(ModelTotals):
    failure_rate: float


@dataclass(frozen=True)
class ToolUse(ToolTotals):
    failure_rate: float


def errors(database: Database, selection: Selection) -> list[ErrorClass]:
    """Group the bad runs by their error, commonest first."""
    by_error: dict[tuple[str, str], list[Stop]] = defaultdict(list)
    bad: Counter[str] = Counter()
    for stop in stops(database, selection):
        by_error[stop.chain, stop.error].append(stop)
        bad[stop.chain] += stop.runs
    classes = [_error_class(group, bad[chain]) for (chain, _), group in by_error.items()]
    return sorted(classes, key=lambda each: (-each.runs, each.chain, each.error))


def models(database: Database, selection: Selection) -> list[ModelUse]:
    """Dearest first."""
    return [
        ModelUse(**vars(totals), failure_rate=totals.failures / totals.calls)
        for totals in model_totals(database, selection)
    ]


def tools(database: Database, selection: Selection) -> list[ToolUse]:
    """Most failures first."""
    return [
        ToolUse(**vars(totals), failure_rate=totals.failures / totals.calls)
        for totals in tool_totals(database, selection)
    ]


def _error_class(group: list[Stop], bad: int) -> ErrorClass:
    latest = max(group, key=lambda stop: stop.last_run_at)
    runs = sum(stop.runs for stop in group)
    return ErrorClass(
        chain=latest.chain,
        error=latest.error,
        error_types=sorted({name for stop in group for name in stop.error_types}),
        runs=runs,
        share=runs / bad,
        steps={stop.step: stop.runs for stop in group if stop.step},
        last_run_at=latest.last_run_at,
        last_run_id=latest.last_run_id,
    )
