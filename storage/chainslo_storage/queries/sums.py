"""Figures that can be worked out for parts of a time range, and then put together exactly."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.database import Database, Parameters, Row
from chainslo_storage.hours import Grouping, partial_rows
from chainslo_storage.queries.selection import Selection, read, selected

_NO_END = 2**62


class Figure(NamedTuple):
    sql: str
    combine: Callable[[list[Any]], Any]


def count(condition: str = "true") -> Figure:
    return Figure(f"countIf({condition})", sum)


def total(value: str, condition: str = "true") -> Figure:
    return Figure(f"sumIf({value}, {condition})", sum)


def dollars(amount: str, condition: str = "true") -> Figure:
    """In whole nanodollars, so that the order of the rows leaves no trace."""
    nanodollars = f"sumIf(round(({amount}) * 1e9), {condition})"
    return Figure(nanodollars, lambda parts: sum(parts) / 1e9)


def counts_by_key(counts: str, condition: str = "true") -> Figure:
    def combine(parts: list[dict[str, int]]) -> dict[str, int]:
        added: Counter[str] = Counter()
        for part in parts:
            added.update(part)
        return dict(sorted(added.items()))

    return Figure(f"sumMapIf({counts}, {condition})", combine)


def distinct(values: str, most: int) -> Figure:
    """Up to `most` of the texts in an array."""
    return Figure(
        f"groupUniqArrayArray({most})(CAST({values}, 'Array(String)'))",
        lambda parts: sorted(set().union(*parts))[:most],
    )


def mean(value: str, condition: str = "true") -> Figure:
    def combine(parts: list[tuple[int, float]]) -> float | None:
        runs = sum(n for n, _ in parts)
        return round(sum(part for _, part in parts) / runs, 9) if runs else None

    return Figure(f"(countIf({condition}), sumIf(toFloat64({value}), {condition}))", combine)


def variance(value: str, condition: str) -> Figure:
    def combine(parts: list[tuple[int, float, float]]) -> float:
        parts = [part for part in parts if part[0]]
        if (runs := sum(n for n, _, _ in parts)) < 2:
            return 0.0
        middle = sum(n * average for n, average, _ in parts) / runs
        return sum(n * (own + (average - middle) ** 2) for n, average, own in parts) / (runs - 1)

    arguments = f"({value}, {condition})"
    return Figure(f"(countIf({condition}), avgIf{arguments}, varPopStableIf{arguments})", combine)


FIRST_START, LAST_START = Figure("min(started_at)", min), Figure("max(started_at)", max)
LAST_RUN_ID = Figure("max((started_at, run_id))", lambda parts: max(parts)[1])


def add_up(
    database: Database,
    selection: Selection,
    keys: Mapping[str, str],
    figures: Mapping[str, Figure],
    *,
    source: str = "current_runs",
    join: str = "",
    where: str = "true",
    parameters: Parameters | None = None,
    periods: Sequence[datetime] = (),
    if_many: str = "",
) -> list[Row]:
    """Group the selected runs by `keys`, a map of name to expression, in no certain order.

    Args:
        source: A subquery applies the selection itself, where it says `$selected`.
        periods: Also group by these starts, as `start`.
        if_many: Ends the query if there are too many groups to remember, to cut them down. In it,
            a column goes by its name after an underscore.
    """
    condition, values = selected(replace(selection, since=EPOCH, until=None))
    query = Grouping(
        ", ".join(f"{sql} AS _{name}" for name, sql in keys.items()),
        ", ".join(f"{figure.sql} AS _{name}" for name, figure in figures.items()),
        source.replace("$selected", condition) + (f" ARRAY JOIN {join}" if join else ""),
        f"{'true' if '$selected' in source else condition} AND ({where})",
        {**values, **(parameters or {})},
    )
    starts = {microseconds(max(start, selection.since)): start for start in periods}
    cuts = sorted({microseconds(selection.since), *starts})
    end = microseconds(selection.until) if selection.until else _NO_END
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    columns = [f"_{name}" for name in keys]
    for cut, row in partial_rows(database, query, cuts, end, if_many):
        groups[cut, *map(row.__getitem__, columns)].append(row)
    return [
        dict(zip(keys, key, strict=True))
        | {name: each.combine([row[f"_{name}"] for row in rows]) for name, each in figures.items()}
        | ({"start": starts.get(cut, periods[0])} if periods else {})
        for (cut, *key), rows in groups.items()
    ]


def first_of_each_chain(rows: list[Row], most: int) -> list[Row]:
    taken: Counter[str] = Counter()
    kept = []
    for row in rows:
        taken[row["chain"]] += 1
        if taken[row["chain"]] <= most:
            kept.append(row)
    return kept


def add_quantiles(
    database: Database,
    selection: Selection,
    rows: list[Row],
    keys: Mapping[str, str],
    quantiles: Mapping[str, str],
    *,
    join: str = "",
    where: str = "true",
    parameters: Parameters | None = None,
) -> None:
    """Complete the rows of `add_up`. An exact quantile has no parts, so this reads every run."""
    if not rows:
        return
    by_key = {tuple(row[name] for name in keys): row for row in rows}
    wanted = f"({', '.join(f'toString(_{name})' for name in keys)}, 0)"
    kinds = f"Array(Tuple({'String, ' * len(keys)}UInt8))"
    for found in read(
        database,
        selection,
        {**keys, **quantiles},
        join=join,
        where=where,
        tail=f"GROUP BY ALL HAVING {wanted} IN {{wanted:{kinds}}}",
        parameters={**(parameters or {}), "wanted": [(*key, 0) for key in by_key]},
    ):
        by_key[tuple(found[name] for name in keys)].update(found)
