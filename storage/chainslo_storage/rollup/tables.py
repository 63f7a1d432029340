"""Writes what the rollup works out to `runs` and `span_places`, and reads runs back."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from chainslo._judging.facts import AttemptFacts, Facts, Runaway, StepFacts
from chainslo._judging.outcome import Judgement
from chainslo._judging.spans import PlacedSpan
from chainslo._judging.vocabulary import Kind
from chainslo_storage.database import Database, Row
from chainslo_storage.native import STAMP
from chainslo_storage.traces import IN_TRACE_HOURS, Trace, TraceHour, trace_hour_parameters

UNPRICED = -1
_ATTEMPT = Kind.ATTEMPT.value
_KINDS_IN_SQL = frozenset(kind.value for kind in (Kind.ATTEMPT, Kind.STEP, Kind.MODEL, Kind.TOOL))
_PLACE_COLUMNS = (
    *("trace_id", "started_at", "span_ids", "root_ids", "kinds", "steps", "fingerprints"),
    *("nanodollars", "attempts"),
)
_KEY_TYPES = {"trace_id": "FixedString(16)", "root_id": "UInt64", "started_at": STAMP}


def run_row(facts: Facts, judgement: Judgement) -> Row:
    return facts._asdict() | facts.runaway._asdict() | judgement._asdict()


def stored_facts(row: Row) -> Facts:
    return Facts(**{name: row[name] for name in Facts._fields})._replace(
        attempts=[AttemptFacts(*each) for each in row["attempts"]],
        steps=[StepFacts(*each) for each in row["steps"]],
        runaway=Runaway(*(row[name] for name in Runaway._fields)),
    )


def place_rows(trace: Trace, spans: Iterable[PlacedSpan]) -> Iterator[tuple[Any, ...]]:
    """Every hour gets a row, since an empty one may have to replace an earlier one."""
    by_hour: dict[int, list[PlacedSpan]] = defaultdict(list)
    for span in spans:
        if span.kind in _KINDS_IN_SQL:
            by_hour[span.row.started_at // (3600 * 10**9) * 3600].append(span)
    for trace_id, hour in trace.live_hours():
        placed = by_hour[hour]
        attempts = [span.row for span in placed if span.kind == _ATTEMPT]
        yield (
            trace_id,
            hour,
            [span.row.span_id for span in placed],
            [span.root_id for span in placed],
            [span.kind for span in placed],
            [span.step for span in placed],
            [span.fingerprint for span in placed],
            [UNPRICED if span.unpriced else span.nanodollars for span in placed],
            [(r.span_id, r.chain, r.outcome, r.error_type, r.http_status) for r in attempts],
        )


class RunTables:
    """Columns go by name, so a later release can add one while this one is still running."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read_runs(self, trace_hours: Sequence[TraceHour]) -> list[Row]:
        names = list(self._types["runs"])
        sql = f"SELECT {', '.join(names)} FROM runs FINAL WHERE {IN_TRACE_HOURS}"
        found = self._database.plain_rows(sql, trace_hour_parameters(trace_hours))
        return [dict(zip(names, row, strict=True)) for row in found]

    def write_runs(self, runs: Sequence[Row], revision: int) -> None:
        names = [name for name in runs[0] if name != "revision"] if runs else []
        self._insert("runs", {name: [run[name] for run in runs] for name in names}, revision)

    def write_places(self, places: Sequence[tuple[Any, ...]], revision: int) -> None:
        columns = dict(zip(_PLACE_COLUMNS, zip(*places, strict=True), strict=False))
        self._insert("span_places", columns, revision)

    def remove_others(
        self, runs: Sequence[Row], trace_hours: Sequence[TraceHour], revision: int
    ) -> None:
        """A late span can move a run to an earlier hour, or fold it into another run."""
        kept = {(run["trace_id"], run["root_id"], _hour(run["started_at"])) for run in runs}
        stored = self._database.plain_rows(
            f"SELECT trace_id, root_id, min(started_at) FROM runs WHERE {IN_TRACE_HOURS} "
            "AND revision != {revision:UInt64} "
            "GROUP BY toStartOfHour(started_at), trace_id, root_id "
            "HAVING argMax(gone, revision) = 0",
            {**trace_hour_parameters(trace_hours), "revision": revision},
        )
        gone = [(*run, revision, 1) for run in stored if (*run[:2], _hour(run[2])) not in kept]
        self._database.insert("runs", {**_KEY_TYPES, "revision": "UInt64", "gone": "UInt8"}, gone)

    def _insert(self, table: str, columns: Mapping[str, Sequence[Any]], revision: int) -> None:
        if columns:
            columns = {**columns, "revision": [revision] * len(columns["trace_id"])}
            types = {name: self._types[table][name] for name in columns}
            self._database.insert(table, types, list(columns.values()), by_column=True)

    @cached_property
    def _types(self) -> dict[str, dict[str, str]]:
        types: dict[str, dict[str, str]] = defaultdict(dict)
        for table, name, kind in self._database.plain_rows(
            "SELECT table, name, type FROM system.columns "
            "WHERE database = currentDatabase() AND table IN ('runs', 'span_places')"
        ):
            # ClickHouse builds its dictionaries faster than Python would.
            types[table][name] = re.sub(r"LowCardinality\((\w+)\)", r"\1", kind)
        return types


def _hour(microseconds: int) -> int:
    return microseconds // (3600 * 10**6)
