"""Writes what the rollup works out to `runs` and `span_places`, and reads runs back."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from chainslo._judging.facts import AttemptFacts, Facts, Feedback, Runaway, StepFacts
from chainslo._judging.outcome import Judgement
from chainslo._judging.spans import PlacedSpan
from chainslo._judging.vocabulary import Kind
from chainslo_storage.database import Database
from chainslo_storage.traces import IN_TRACE_HOURS, Trace, TraceHour, trace_hour_parameters

JudgedRun = tuple[Facts, Judgement]

IS_OPEN = "deadline > toDateTime64(0, 6, 'UTC')"
"""Only open runs have a deadline, which has an index."""

_ATTEMPT = Kind.ATTEMPT.value
_KINDS_IN_SQL = frozenset(map(str, (Kind.ATTEMPT, Kind.STEP, Kind.MODEL, Kind.TOOL, Kind.COST)))
# Where a name comes twice, the later value is the one stored.
_RUN_COLUMNS = Facts._fields + Runaway._fields + Judgement._fields
_PLACE_COLUMNS = (
    *("trace_id", "started_at", "span_ids", "root_ids", "kinds", "steps", "fingerprints"),
    *("nanodollars", "attempts"),
)


def place_rows(trace: Trace, spans: Iterable[PlacedSpan]) -> Iterator[tuple[Any, ...]]:
    """Every hour gets a row, since an empty one may have to replace an earlier one."""
    placed, hours = [span for span in spans if span.kind in _KINDS_IN_SQL], trace.live_hours()
    by_hour: dict[int, list[PlacedSpan]] = defaultdict(list)
    for span in placed if len(hours) > 1 else ():
        by_hour[span.row.started_at // (3600 * 10**9) * 3600].append(span)
    for trace_id, hour in hours:
        within = by_hour[hour] if len(hours) > 1 else placed
        # A tool whose result the chain accepts is the one other span that the rollup rewrites.
        attempts = [s.row for s in within if s.kind == _ATTEMPT or s.is_accepted]
        yield (
            trace_id,
            hour,
            [span.row.span_id for span in within],
            [span.root_id for span in within],
            [span.kind for span in within],
            [span.step for span in within],
            [span.fingerprint for span in within],
            # Below zero for an unpriced call: -1, less whatever part of its cost is known.
            [~span.nanodollars if span.unpriced else span.nanodollars for span in within],
            [(r.span_id, r.chain, r.outcome, r.error_type, r.http_status) for r in attempts],
        )


class RunTables:
    """Columns go by name, so a later release can add one while this one is still running."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read_runs(self, trace_hours: Sequence[TraceHour]) -> Iterator[JudgedRun]:
        sql = f"SELECT {', '.join(self._types['runs'])} FROM runs FINAL WHERE {IN_TRACE_HOURS}"
        for cells in self._database.plain_rows(sql, trace_hour_parameters(trace_hours)):
            row = dict(zip(self._types["runs"], cells, strict=True))
            row["attempts"] = [AttemptFacts(*each) for each in row["attempts"]]
            row["steps"] = [StepFacts(*each) for each in row["steps"]]
            row["feedback"] = [Feedback(*each) for each in row["feedback"]]
            row["runaway"] = Runaway(*(row[name] for name in Runaway._fields))
            yield (
                Facts(*(row[name] for name in Facts._fields)),
                Judgement(*(row[name] for name in Judgement._fields)),
            )

    def write_runs(self, runs: Sequence[JudgedRun], revision: int) -> None:
        rows = [facts + facts.runaway + judgement for facts, judgement in runs]
        self._insert("runs", _RUN_COLUMNS, rows, revision)

    def write_places(self, places: Sequence[tuple[Any, ...]], revision: int) -> None:
        self._insert("span_places", _PLACE_COLUMNS, places, revision)

    def remove_others(self, trace_hours: Sequence[TraceHour], revision: int) -> None:
        """Remove the runs there that were not just written.

        A late span can move a run to an earlier hour, or fold it into another run.
        """
        others = self._database.plain_rows(
            f"SELECT trace_id, root_id, min(started_at), 1 FROM runs WHERE {IN_TRACE_HOURS} "
            "GROUP BY toStartOfHour(started_at), trace_id, root_id "
            "HAVING max(revision) < {revision:UInt64} AND argMax(gone, revision) = 0",
            {**trace_hour_parameters(trace_hours), "revision": revision},
        )
        self._insert("runs", ("trace_id", "root_id", "started_at", "gone"), others, revision)

    def _insert(
        self, table: str, names: Sequence[str], rows: Sequence[Sequence[Any]], revision: int
    ) -> None:
        if rows:
            columns = dict(zip(names, zip(*rows, strict=True), strict=True))
            columns["revision"] = (revision,) * len(rows)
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
