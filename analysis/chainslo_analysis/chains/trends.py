"""Completion over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from chainslo_analysis.chains.summaries import Completion, completion_fields, proportion
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.periods import LENGTHS, Calendar, Period
from chainslo_analysis.stats.rates import change
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import (
    RunCounts,
    VersionSeen,
    extent,
    period_counts,
    versions_seen,
)

MAX_PERIODS = 10_000
MAX_BUCKETS = 100_000
# A version that ran in this time before a range is not new in it.
_VERSION_MEMORY = timedelta(days=7)


@dataclass(frozen=True)
class Bucket(Completion):
    start: datetime
    end: datetime
    partial: bool
    """The period is not over, or the time range takes only part of it."""
    change: float | None
    """On the whole period before."""


def completion(
    database: Database, calendar: Calendar, selection: Selection, period: Period
) -> list[Bucket]:
    """Return every period of every chain with runs. A period without runs has no rate."""
    edges = _edges(database, calendar, selection, period)
    if not edges:
        return []
    counts = period_counts(database, selection, edges[:-1])
    chains = sorted({chain for chain, _ in counts})
    if len(chains) * (len(edges) - 1) > MAX_BUCKETS:
        raise _too_many(f"{MAX_BUCKETS:,} buckets over all chains")
    earlier = calendar.shift(period, edges[0], -1)
    before = replace(selection, since=max(earlier, EPOCH), until=max(edges[0], EPOCH))
    counts |= period_counts(database, before, [earlier])
    return [
        bucket
        for chain in chains
        for bucket in buckets(chain, counts, [earlier, *edges], calendar, selection)[1:]
    ]


def buckets(
    chain: str,
    counts: Mapping[tuple[str, datetime], RunCounts],
    edges: Sequence[datetime],
    calendar: Calendar,
    selection: Selection,
) -> list[Bucket]:
    known_until = min(selection.until or calendar.now, calendar.now)
    made: list[Bucket] = []
    for start, end in pairwise(edges):
        counted = counts.get((chain, start), RunCounts())
        made.append(
            Bucket(
                **completion_fields(chain, counted),
                start=start.astimezone(calendar.zone),
                end=end.astimezone(calendar.zone),
                partial=start < selection.since or end > known_until,
                change=change(proportion(counted).rate, made[-1].completion_rate if made else None),
            )
        )
    return made


def version_markers(database: Database, selection: Selection) -> list[VersionSeen]:
    """Return the first run of each version that is new in the time range, oldest first."""
    wider = replace(selection, since=max(selection.since - _VERSION_MEMORY, EPOCH))
    return [seen for seen in versions_seen(database, wider) if seen.first_run_at >= selection.since]


def _edges(
    database: Database, calendar: Calendar, selection: Selection, period: Period
) -> list[datetime]:
    first, last = selection.since, max(selection.since, calendar.now)
    if selection.until:
        last = selection.until - timedelta(microseconds=1)
    if last > calendar.now or (last - first) / LENGTHS[period] > MAX_PERIODS:
        # A range that is far too wide, or reaches into the future, shrinks to its runs.
        if not (runs := extent(database, selection)):
            return []
        last = min(last, max(calendar.now, runs[1]))
        if (last - first) / LENGTHS[period] > MAX_PERIODS:
            first, last = runs
    if (last - first) / LENGTHS[period] > MAX_PERIODS:
        raise _too_many(f"{MAX_PERIODS:,} {period}s")
    return calendar.edges(period, first, last)


def _too_many(limit: str) -> BadQuestion:
    return BadQuestion(f"That is more than {limit}. Choose a longer bucket or a shorter range.")
