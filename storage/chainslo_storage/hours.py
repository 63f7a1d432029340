"""Answers about many runs, put together from remembered answers about whole hours and days.

Each is remembered with a stamp of the rows behind it. Any revision or deletion changes the stamp,
so the result is always what reading every run would give.
"""

import threading
from bisect import bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from chainslo_storage.database import Database, Parameters, Row

_HOUR_US = 3600 * 10**6
_TILE_SECONDS = (24 * 3600, 4 * 3600, 3600)
MOST_ROWS_PER_TILE = 5000
_MOST_CELLS_KEPT = 1_000_000
# Left as it is, this is answered from the projection `by_hour`.
_HOURS = """
SELECT toStartOfHour(started_at) AS hour, count(), sum(revision), max(received_at),
    minIf(least(placed_at, received_at), gone = 0), max(placed_at) AS last
FROM runs GROUP BY hour
HAVING greatest(toUnixTimestamp64Micro(last), (toInt64(hour) + 3600) * 1000000) >= {since:Int64}
ORDER BY hour
"""


class RunTime(NamedTuple):
    """A time that each run has, in microseconds since the epoch."""

    sql: str
    is_start: bool


STARTED = RunTime("toUnixTimestamp64Micro(started_at)", is_start=True)


class Grouping(NamedTuple):
    """An aggregate query over runs, in parts."""

    keys: str
    aggregates: str
    source: str
    where: str
    parameters: Parameters
    timeline: RunTime = STARTED


class _Hour(NamedTuple):
    start: int
    cut: int | None
    """The period that holds all of its runs, if one does."""
    stamp: tuple[int, ...]


class _Memory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[object, tuple[object, list[Row]]] = OrderedDict()
        self._cells = 0

    def get(self, key: object, stamp: object) -> list[Row] | None:
        with self._lock:
            if (found := self._kept.get(key)) is None or found[0] != stamp:
                return None
            self._kept.move_to_end(key)
            return found[1]

    def put(self, key: object, stamp: object, rows: list[Row]) -> None:
        with self._lock:
            if key in self._kept:
                self._cells -= _weight(self._kept.pop(key)[1])
            self._kept[key] = stamp, rows
            self._cells += _weight(rows)
            while self._cells > _MOST_CELLS_KEPT:
                self._cells -= _weight(self._kept.popitem(last=False)[1][1])


def _weight(rows: list[Row]) -> int:
    cells = (cell for row in rows for cell in row.values())
    return 20 + sum(1 + len(cell) if isinstance(cell, list | dict) else 1 for cell in cells)


_memories: WeakKeyDictionary[Database, _Memory] = WeakKeyDictionary()


def partial_rows(
    database: Database, query: Grouping, cuts: Sequence[int], end: int, if_many: str = ""
) -> list[tuple[int, Row]]:
    """Return rows for the caller to add up, each with the cut at which its period begins.

    The last period stops short of `end`. The rows are shared: never change one. With too many
    groups to remember, every run is read, and `if_many` ends that query.
    """
    memory = _memories.setdefault(database.whole, _Memory())
    parameters = {**query.parameters, "cuts": list(cuts), "end": end}
    name = blake2b(repr((query, database.sight)).encode()).digest()
    found: list[tuple[int, Row]] = []
    wanted: list[list[_Hour]] = []
    for tile in _tiles(list(_hours(database.whole, query.timeline, cuts, end))):
        kept = None if tile[0].cut is None else memory.get(*_entry(name, tile))
        if kept is None:
            wanted.append(tile)
        elif kept == [_TOO_MANY]:
            return _read_whole(database, query, parameters, if_many)
        else:
            found += ((tile[0].cut or 0, row) for row in kept)
    read = _read_tiles(database, query, parameters, wanted) if wanted else {}
    is_whole = True
    for tile in wanted:
        rows = read.get(tile[0].start, [])
        is_whole &= (fits := len(rows) <= MOST_ROWS_PER_TILE)
        found += rows
        if tile[0].cut is not None:
            memory.put(*_entry(name, tile), [row for _, row in rows] if fits else [_TOO_MANY])
    return found if is_whole else _read_whole(database, query, parameters, if_many)


_TOO_MANY: Row = {}


def _entry(name: bytes, tile: list[_Hour]) -> tuple[object, object]:
    return (name, tile[0].start, tile[-1].start), hash(tuple(hour.stamp for hour in tile))


def _hours(database: Database, timeline: RunTime, cuts: Sequence[int], end: int) -> Iterator[_Hour]:
    for row in database.plain_rows(_HOURS, {"since": cuts[0]}):
        start = row[0]
        if timeline.is_start:
            first, last = start * 10**6, start * 10**6 + _HOUR_US - 1
        else:
            first, last = row[-2] - 1, row[-1]
        if first < end and last >= cuts[0]:
            at = bisect_right(cuts, first)
            is_inside = at > 0 and at == bisect_right(cuts, last) and last < end
            yield _Hour(start, cuts[at - 1] if is_inside else None, tuple(row))


def _tiles(hours: list[_Hour], level: int = 0) -> Iterator[list[_Hour]]:
    """The largest stretches of the clock that each lie within one period."""
    for _, group in groupby(hours, lambda hour: hour.start // _TILE_SECONDS[level]):
        tile = list(group)
        if len(tile) == 1 or (tile[0].cut is not None and len({hour.cut for hour in tile}) == 1):
            yield tile
        else:
            yield from _tiles(tile, level + 1)


def _statement(query: Grouping, tile: str = "0", only: str = "true") -> str:
    time = query.timeline.sql
    return (
        f"SELECT {tile} AS of_tile, roundDown({time}, {{cuts:Array(Int64)}}) AS of_cut, "
        f"{query.keys}, {query.aggregates} FROM {query.source} "
        f"WHERE {only} AND {time} >= {{cuts:Array(Int64)}}[1] AND {time} < {{end:Int64}} "
        f"AND ({query.where}) GROUP BY ALL"
    )


def _read_tiles(
    database: Database, query: Grouping, parameters: dict[str, Any], tiles: list[list[_Hour]]
) -> dict[int, list[tuple[int, Row]]]:
    sql = _statement(
        query,
        "roundDown(toUInt32(toStartOfHour(started_at)), {tiles:Array(UInt32)})",
        "toStartOfHour(started_at) IN {tile_hours:Array(DateTime('UTC'))}",
    )
    chosen = {
        "tiles": [tile[0].start for tile in tiles],
        "tile_hours": [hour.start for tile in tiles for hour in tile],
    }
    by_tile = defaultdict(list)
    for row in database.rows(
        f"{sql} LIMIT {MOST_ROWS_PER_TILE + 1} BY of_tile", parameters | chosen
    ):
        by_tile[row.pop("of_tile")].append((row.pop("of_cut"), row))
    return by_tile


def _read_whole(
    database: Database, query: Grouping, parameters: dict[str, Any], tail: str
) -> list[tuple[int, Row]]:
    only = "started_at >= fromUnixTimestamp64Micro({cuts:Array(Int64)}[1], 'UTC')"
    sql = _statement(query, only=only if query.timeline.is_start else "true")
    rows = database.rows(f"{sql} {tail}", parameters)
    for row in rows:
        del row["of_tile"]
    return [(row.pop("of_cut"), row) for row in rows]
