"""Counts and sums of runs: per chain, per period and per compared group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, NamedTuple

from chainslo_storage.alerting.judged_runs import feedback_name
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import MODEL_SET, Selection, quantile, read
from chainslo_storage.queries.sums import (
    FIRST_START,
    LAST_START,
    Figure,
    add_quantiles,
    add_up,
    count,
    counts_by_key,
    distinct,
    dollars,
    first_of_each_chain,
    mean,
    total,
    variance,
)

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
    "runs": count(),
    "good": count(_GOOD),
    "bad": count(_BAD),
    "outcomes": counts_by_key("map(toString(outcome), toUInt64(1))"),
    "cost_usd": dollars("cost_usd"),
}
_TOTALS = {
    **_COUNTS,
    "wasted_cost_usd": dollars(f"multiIf({_BAD}, cost_usd, {_GOOD}, arraySum(waste.cost_usd), 0)"),
    "wasted_unpriced_calls": total("unpriced_calls", _BAD),
    "unpriced_calls": total("unpriced_calls"),
    "runaway_runs": count("runaway != ''"),
    "input_tokens": total("input_tokens"),
    "output_tokens": total("output_tokens"),
    "finished": count(_FINISHED),
    "finished_cost_usd": dollars("cost_usd", _FINISHED),
    "cost_variance": variance("cost_usd", _FINISHED),
    "first_run_at": FIRST_START,
    "last_run_at": LAST_START,
}
_QUANTILES = {
    "cost_p50_usd": quantile(0.5, "cost_usd", _FINISHED),
    "cost_p95_usd": quantile(0.95, "cost_usd", _FINISHED),
    "duration_p50_seconds": quantile(0.5, "active_seconds", _FINISHED),
    "duration_p95_seconds": quantile(0.95, "active_seconds", _FINISHED),
}
_LOG_SECONDS = "log(active_seconds + 0.001)"
_MEAN_LOG = mean(_LOG_SECONDS, _GOOD)
_COMPARED = _TOTALS | {
    "log_seconds": Figure(_MEAN_LOG.sql, lambda parts: _MEAN_LOG.combine(parts) or 0.0),
    "log_seconds_variance": variance(_LOG_SECONDS, _GOOD),
    "looped": count("runaway_severity != ''"),
    "steps": distinct("steps.name", 1000),
    "stops": counts_by_key("map(toString(stopped_at), toUInt64(1))", _BAD),
    **{
        f"feedback_{result}": counts_by_key(
            "mapFromArrays(CAST(feedback.name, 'Array(String)'), "
            f"arrayMap(each -> toUInt64(ifNull(each = {passed}, 0)), feedback.passed))"
        )
        for result, passed in (("passed", "true"), ("failed", "false"))
    },
}
_BY_CHAIN = {"chain": "chain"}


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
class GroupTotals(Totals):
    """With what only a comparison needs."""

    log_seconds: float = 0.0
    """The mean over good runs. Durations have long tails, and a failure ends early."""
    log_seconds_variance: float = 0.0
    looped: int = 0
    """Runaways that were more than polling."""
    steps: list[str] = field(default_factory=list)
    stops: dict[str, int] = field(default_factory=dict)
    """Bad runs, by the step where they stopped."""
    feedback_passed: dict[str, int] = field(default_factory=dict)
    feedback_failed: dict[str, int] = field(default_factory=dict)


class GroupKey(NamedTuple):
    chain: str
    environment: str | None
    """Only versions are compared within one."""
    value: str


@dataclass(frozen=True)
class VersionSeen:
    chain: str
    version: str
    first_run_at: datetime


def chain_totals(
    database: Database, selection: Selection, *, quantiles: bool = True
) -> dict[str, Totals]:
    rows = add_up(database, selection, _BY_CHAIN, _TOTALS)
    if quantiles:
        add_quantiles(database, selection, rows, _BY_CHAIN, _QUANTILES)
    return {row.pop("chain"): Totals(**row) for row in sorted(rows, key=itemgetter("chain"))}


def period_counts(
    database: Database, selection: Selection, starts: Sequence[datetime]
) -> dict[tuple[str, datetime], RunCounts]:
    """Count by chain and period. A period runs from one of `starts` to the next; keys are UTC."""
    return {
        (row.pop("chain"), row.pop("start").astimezone(UTC)): RunCounts(**row)
        for row in add_up(database, selection, _BY_CHAIN, _COUNTS, periods=starts)
    }


def compared_totals(database: Database, selection: Selection) -> GroupTotals:
    as_one = {"chain": "''"}
    rows = add_up(database, selection, as_one, _COMPARED)
    add_quantiles(database, selection, rows, as_one, _QUANTILES)
    return (
        GroupTotals(**{k: v for k, v in rows[0].items() if k != "chain"}) if rows else GroupTotals()
    )


def group_totals(
    database: Database,
    selection: Selection,
    by: str,
    most: int,
    *,
    only: Sequence[str] = (),
    merged: Mapping[GroupKey, str] | None = None,
) -> dict[GroupKey, GroupTotals]:
    """Total each chain's `most` latest versions, or largest other groups.

    Args:
        only: Leave out the other values.
        merged: Groups to count under another value.
    """
    value, parameters = _dimension(by)
    if merged:
        at = f"indexOf({{merged:Array(Tuple(String, String))}}, (toString(chain), {value}))"
        value = f"if({at} = 0, {value}, {{into:Array(String)}}[{at}])"
    is_version = by == "version"
    keys = {
        "chain": "chain",
        "place": "toString(environment)" if is_version else "''",
        "value": value,
    }
    asked: dict[str, Any] = {
        "where": "has({only:Array(String)}, _value)" if only else "true",
        "parameters": {
            **parameters,
            "only": list(only),
            "merged": [(key.chain, key.value) for key in merged or ()],
            "into": list((merged or {}).values()),
        },
    }
    rank = "last_run_at" if is_version else "runs"
    cut = f"ORDER BY _{rank} DESC, _value LIMIT {most:d} BY _chain"
    rows = add_up(database, selection, keys, _COMPARED, if_many=cut, **asked)
    rows.sort(key=itemgetter("value"))
    rows.sort(key=itemgetter(rank), reverse=True)
    rows = first_of_each_chain(sorted(rows, key=itemgetter("chain")), most)
    add_quantiles(database, selection, rows, keys, _QUANTILES, **asked)
    for row in () if is_version else rows:
        row["place"] = None
    return {
        GroupKey(row.pop("chain"), row.pop("place"), row.pop("value")): GroupTotals(**row)
        for row in rows
    }


def objective_totals(
    database: Database, selection: Selection, objective: str, under: float | None
) -> Totals:
    """Count as good the runs that met a cost, duration or feedback objective."""
    if name := feedback_name(objective):
        met, missed = (
            f"arrayExists(one -> one.name = {{name:String}} AND one.passed = {verdict}, feedback)"
            for verdict in ("true", "false")
        )
    else:
        missed = f"{'cost_usd' if objective == 'cost' else 'active_seconds'} >= {{under:Float64}}"
        met = f"NOT {missed}" + " AND unpriced_calls = 0" * (objective == "cost")
    columns = {
        "runs": "count()",
        "good": f"countIf({_FINISHED} AND {met})",
        "bad": f"countIf({_FINISHED} AND {missed})",
        "finished": f"countIf({_FINISHED})",
    }
    # A sampled grader's objective is over the runs that it graded.
    where = f"verdict != 'ignored' AND ({f'{met} OR {missed}' if name else 'true'})"
    parameters = {"name": name or "", "under": under or 0}
    return Totals(**read(database, selection, columns, where=where, parameters=parameters)[0])


def has_label(database: Database, selection: Selection, key: str) -> bool:
    where = "mapContains(labels, {key:String})"
    return bool(
        read(
            database, selection, {"one": "1"}, where=where, tail="LIMIT 1", parameters={"key": key}
        )
    )


def versions_seen(database: Database, selection: Selection) -> list[VersionSeen]:
    keys = {"chain": "chain", "version": "version"}
    rows = add_up(database, selection, keys, {"first_run_at": FIRST_START}, where="version != ''")
    return [VersionSeen(**row) for row in sorted(rows, key=itemgetter("first_run_at", *keys))]


def extent(database: Database, selection: Selection) -> tuple[datetime, datetime] | None:
    """Return when the first and the last of the runs started."""
    columns = {"first": "minOrNull(started_at)", "last": "maxOrNull(started_at)"}
    (row,) = read(database, selection, columns)
    return (row["first"], row["last"]) if row["first"] else None


def _dimension(by: str) -> tuple[str, dict[str, str]]:
    if by.startswith(LABEL_PREFIX):
        return "labels[{by:String}]", {"by": by.removeprefix(LABEL_PREFIX)}
    return f"toString({DIMENSIONS[by]})", {}
