"""Counts of finished weeks, which on a large history are worth keeping for a while."""

import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import RunCounts, period_counts

Weeks = dict[tuple[str, datetime], RunCounts]

# Late spans revise old runs, so this is how stale a finished week can be.
_KEPT_FOR = timedelta(minutes=5)
# Fewer runs are quick to count, and are then always up to date.
_WORTH_KEEPING = 50_000
_MAX_KEPT = 32

_kept: WeakKeyDictionary[Database, dict[str, tuple[datetime, Weeks]]] = WeakKeyDictionary()
_lock = threading.Lock()


def past_weeks(
    database: Database, now: datetime, selection: Selection, starts: Sequence[datetime]
) -> Weeks:
    key = repr((selection, starts))
    with _lock:
        kept = _kept.setdefault(database, {})
        counted_at, counts = kept.get(key, (None, {}))
    if counted_at and timedelta() <= now - counted_at < _KEPT_FOR:
        return counts
    counts = period_counts(database, selection, starts)
    with _lock:
        kept.pop(key, None)
        if sum(week.runs for week in counts.values()) >= _WORTH_KEEPING:
            kept[key] = now, counts
        if len(kept) > _MAX_KEPT:
            del kept[next(iter(kept))]
    return counts
