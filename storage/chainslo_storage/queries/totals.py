"""Counts and sums of runs: per chain, per period and per compared group."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import MODEL_SET, Selection, dollars, quantile, read

LABEL_PREFIX = "label:"
DIMENSIONS = {
    "version": "version",
    "model": MODEL_SET,
    "framework": "framework",
    "environment": "environment",
}
"""What runs can be grouped by, beside `label:KEY`."""

_GOOD, _BAD = "verdict = 'good'", "verdict = 'bad'"
_FINISHED = "outcome NOT IN ('running', 'waiting')"
_COUNTS = {
    "runs": "count()",
    "good": "countIf(verdict = 'good')",
    "bad": "countIf(verdict = 'bad')",
    "outcomes": "sumMap(map(toString(outcome), toUInt64(1)))",
    "cost_usd": dollars("cost_usd"),
}
_TOTALS = {
    **_COUNTS,
    "wasted_cost_usd": dollars(f"multiIf({_BAD}, cost_usd, {_GOOD}, arraySum(waste.cost_usd), 0)"),
    "wasted_unpriced_calls": f"sumIf(unpriced_calls, {_BAD})",
    "unpriced_calls": "sum(unpriced_calls)",
    "runaway_runs": "countIf(runaway != '')",
    "input_tokens": "sum(input_tokens)",
    "output_tokens": "sum(output_tokens)",
    "finished": f"countIf({_FINISHED})",
    "finished_cost_usd": dollars("cost_usd", _FINISHED),
    "cost_variance": f"ifNotFinite(varSampStableIf(cost_usd, {_FINISHED}), 0)",
    "cost_p50_usd": quantile(0.5, "cost_usd", _FINISHED),
    "cost_p95_usd": quantile(0.95, "cost_usd", _FINISHED),
    "duration_p50_seconds": quantile(0.5, "active_seconds", _FINISHED),
    "duration_p95_seconds": quantile(0.95, "active_seconds", _FINISHED),
    "first_run_at": "min(started_at)",
    "last_run_at": "max(started_at)",
}


@dataclass(frozen=True)
class RunCounts:
    runs: int = 0
    good: int = 0
    bad: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    cost_usd: float = 0.0


@dataclass(frozen=True)
class Totals(RunCounts):
    """The variance and the quantiles are those of the finished runs."""

    wasted_cost_usd: float = 0.0
    wasted_unpriced_calls: int = 0
    unpriced_calls: int = 0
    runaway_runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    finished: int = 0
    finished_cost_usd: float = 0.0
    cost_variance: float = 0.0
    cost_p50_usd: float | None = None
    cost_p95_usd: float | None = None
    duration_p50_seconds: float | None = None
    duration_p95_seconds: float | None = None
    first_run_at: datetime = EPOCH
    last_run_at: datetime = EPOCH


@dataclass(frozen=True)
class VersionSeen:
    chain: str
    version: str
    first_run_at: datetime


def chain_totals(database: Database, selection: Selection) -> dict[str, Totals]:
    rows = read(
        database, selection, {"chain": "chain", **_TOTALS}, tail="GROUP BY chain ORDER BY chain"
    )
    return {row.pop("chain"): Totals(**row) for row in rows}


def period_counts(
    database: Database, selection: Selection, starts: Sequence[datetime]
) -> dict[tuple[str, datetime], RunCounts]:
    """Count by chain and period. A period runs from one of `starts` to the next; keys are UTC."""
    period = "roundDown(toInt64(toUnixTimestamp(started_at)), {starts:Array(Int64)})"
    rows = read(
        database,
        selection,
        {"chain": "chain", "start": period, **_COUNTS},
        tail="GROUP BY chain, _start",
        parameters={"starts": [int(start.timestamp()) for start in starts]},
    )
    return {
        (row.pop("chain"), datetime.fromtimestamp(row.pop("start"), UTC)): RunCounts(**row)
        for row in rows
    }


def group_totals(
    database: Database, selection: Selection, by: str, most: int
) -> dict[tuple[str, str], Totals]:
    """Total by chain and value: each chain's `most` latest versions, or largest other groups."""
    value, parameters = _dimension(by)
    rank = "_last_run_at" if by == "version" else "_runs"
    rows = read(
        database,
        selection,
        {"chain": "chain", "value": value, **_TOTALS},
        tail=f"GROUP BY chain, _value ORDER BY chain, {rank} DESC, _value "
        "LIMIT {most:UInt32} BY chain",
        parameters={**parameters, "most": most},
    )
    return {(row.pop("chain"), row.pop("value")): Totals(**row) for row in rows}


def group_stops(
    database: Database, selection: Selection, by: str, values: Sequence[str]
) -> dict[tuple[str, str], dict[str, int]]:
    """Count each chain and value's bad runs by the step where they stopped."""
    value, parameters = _dimension(by)
    stops = "sumMap(map(toString(stopped_at), toUInt64(1)))"
    rows = read(
        database,
        selection,
        {"chain": "chain", "value": value, "stops": stops},
        where="verdict = 'bad' AND has({values:Array(String)}, _value)",
        tail="GROUP BY chain, _value",
        parameters={**parameters, "values": list(values)},
    )
    return {(row["chain"], row["value"]): row["stops"] for row in rows}


def has_label(database: Database, selection: Selection, key: str) -> bool:
    where = "mapContains(labels, {key:String})"
    return bool(
        read(
            database, selection, {"one": "1"}, where=where, tail="LIMIT 1", parameters={"key": key}
        )
    )


def versions_seen(database: Database, selection: Selection) -> list[VersionSeen]:
    rows = read(
        database,
        selection,
        {"chain": "chain", "version": "version", "first_run_at": "min(started_at)"},
        where="version != ''",
        tail="GROUP BY chain, version ORDER BY _first_run_at, chain, version",
    )
    return [VersionSeen(**row) for row in rows]


def extent(database: Database, selection: Selection) -> tuple[datetime, datetime] | None:
    """Return when the first and the last of the runs started."""
    columns = {"first": "minOrNull(started_at)", "last": "maxOrNull(started_at)"}
    (row,) = read(database, selection, columns)
    return (row["first"], row["last"]) if row["first"] else None


def _dimension(by: str) -> tuple[str, dict[str, str]]:
    if by.startswith(LABEL_PREFIX):
        return "labels[{by:String}]", {"by": by.removeprefix(LABEL_PREFIX)}
    return f"toString({DIMENSIONS[by]})", {}
