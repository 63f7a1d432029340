"""Why runs stop, and how often tools and models fail."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from chainslo._judging.outcome import ONLY_REPORTED
from chainslo_storage.database import Database
from chainslo_storage.queries import errors as stored
from chainslo_storage.queries.calls import ModelTotals, ToolTotals, model_totals, tool_totals
from chainslo_storage.queries.errors import EndingTotals, Stop, stops
from chainslo_storage.queries.selection import Selection

_MESSAGES_SHOWN = 5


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
    messages: dict[str, int]
    """Captured messages with `#` for ids and numbers, commonest first, in the latest bad runs."""


@dataclass(frozen=True)
class EndingCount(EndingTotals):
    to_change: str
    """What to do in the chain's config, so that it counts or stops counting."""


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
    said: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for (chain, error, message), runs in stored.messages(database, selection).most_common():
        if len(said[chain, error]) < _MESSAGES_SHOWN:
            said[chain, error][message] = runs
    classes = [_error_class(group, bad[key[0]], said[key]) for key, group in by_error.items()]
    return sorted(classes, key=lambda each: (-each.runs, each.chain, each.error))


def endings(database: Database, selection: Selection) -> list[EndingCount]:
    """Those that were only reported, too."""
    return [
        EndingCount(**vars(each), to_change=_to_change(each))
        for each in stored.endings(database, selection)
    ]


def _to_change(totals: EndingTotals) -> str:
    counts_by_default = totals.ending not in ONLY_REPORTED
    line = f"`{'accept' if counts_by_default else 'reject'}: [{totals.ending}]`"
    return f"Add {line}" if bool(totals.counted) == counts_by_default else f"Remove {line}"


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


def _error_class(group: list[Stop], bad: int, messages: dict[str, int]) -> ErrorClass:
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
        messages=messages,
    )
