"""The limits that span requests. Each collector counts for itself, in bounded memory."""

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

from chainslo._judging.spans import Flag, SpanRow
from chainslo._judging.vocabulary import OVERFLOW_CHAIN, Kind
from chainslo_collector import limits

_Row = tuple[Any, ...]
_TRACE_ID = itemgetter(SpanRow._fields.index("trace_id"))
_SPAN_ID = SpanRow._fields.index("span_id")
_CHAIN = SpanRow._fields.index("chain")
_NAMING = itemgetter(*map(SpanRow._fields.index, ("chain", "service", "source")))

_TRACES_PER_GENERATION = 100_000
_LONG_RUN, _IDS_REMEMBERED = 1_000, 500_000
_RUNAWAYS_REMEMBERED = 1_000
_SAMPLES_PER_MINUTE = 100
_ROOTS_PAST_THE_CEILING = 1_000
_FORGET_CHAIN_AFTER = timedelta(days=1)


def spans_by_trace(rows: list[_Row]) -> Counter[bytes]:
    return Counter(map(_TRACE_ID, rows))


def _span_ids(rows: list[_Row]) -> dict[bytes, list[int]]:
    found = defaultdict(list)
    for row in rows:
        found[_TRACE_ID(row)].append(row[_SPAN_ID])
    return found


@dataclass
class _Samples:
    """The span that stands for each kind, name and outcome of a runaway during one minute."""

    minute: datetime
    span_ids: dict[tuple[str, str, str], int] = field(default_factory=dict)


class SpansPerRun:
    """Past the limit a run keeps what decides its outcome, so it reads as neither stalled,
    abandoned nor incomplete: its attempts, its heartbeats, and a sample of its steps and calls.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: dict[bytes, int] = {}
        self._earlier: dict[bytes, int] = {}
        self._samples: dict[bytes, _Samples] = {}
        self._span_ids: OrderedDict[bytes, set[int]] = OrderedDict()

    def admit(self, rows: list[_Row], now: datetime) -> list[_Row]:
        """Count the rows that may be stored, and return them."""
        with self._lock:
            if len(self._recent) >= _TRACES_PER_GENERATION:
                self._recent, self._earlier = {}, self._recent
            recent, crossing = self._recent, set()
            by_trace: dict[bytes, list[int]] = {}
            for trace_id, more in spans_by_trace(rows).items():
                count = recent.get(trace_id) or self._earlier.pop(trace_id, 0)
                if count + more > _LONG_RUN and count < limits.MAX_SPANS_PER_RUN:
                    by_trace = by_trace or _span_ids(rows)
                    more = self._count_new(trace_id, by_trace[trace_id])
                if count + more > limits.MAX_SPANS_PER_RUN:
                    crossing.add(trace_id)
                    recent[trace_id] = count
                else:
                    recent[trace_id] = count + more
            if not crossing:
                return rows
            minute = now.replace(second=0, microsecond=0)
            return [
                row
                for row in rows
                if _TRACE_ID(row) not in crossing or self._admit_one(SpanRow(*row), minute)
            ]

    def _count_new(self, trace_id: bytes, span_ids: list[int]) -> int:
        """A long run's spans count once, however often they are sent."""
        known = self._span_ids[trace_id] = self._span_ids.pop(trace_id, set())
        before = len(known)
        known.update(span_ids)
        while len(self._span_ids) > 1 and sum(map(len, self._span_ids.values())) > _IDS_REMEMBERED:
            self._span_ids.popitem(last=False)
        return len(known) - before

    def refund(self, spans: Counter[bytes]) -> None:
        """Uncount spans that were not stored, since their sender will bring them again."""
        with self._lock:
            for trace_id, fewer in spans.items():
                self._span_ids.pop(trace_id, None)
                for counts in (self._recent, self._earlier):
                    if trace_id in counts:
                        counts[trace_id] = max(counts[trace_id] - fewer, 0)

    def _admit_one(self, span: SpanRow, minute: datetime) -> bool:
        count, ceiling = self._recent[span.trace_id], 2 * limits.MAX_SPANS_PER_RUN
        if not span.parent_id or span.flags & (Flag.ENTRY_POINT | Flag.REMOTE_PARENT):
            taken = count < ceiling + _ROOTS_PAST_THE_CEILING
        elif count < limits.MAX_SPANS_PER_RUN:
            taken = True
        else:
            taken = count < ceiling and (span.kind == Kind.HEARTBEAT or self._sample(span, minute))
        self._recent[span.trace_id] += taken
        return taken

    def _sample(self, span: SpanRow, minute: datetime) -> bool:
        samples = self._samples.get(span.trace_id)
        if samples is None or samples.minute != minute:
            if len(self._samples) >= _RUNAWAYS_REMEMBERED:
                self._samples.clear()
            samples = self._samples[span.trace_id] = _Samples(minute)
        key = (span.kind, span.name, span.outcome)
        if len(samples.span_ids) < _SAMPLES_PER_MINUTE:
            samples.span_ids.setdefault(key, span.span_id)
        return samples.span_ids.get(key) == span.span_id


class ChainNames:
    """A name past the limit is refused, but its run is kept, under `OVERFLOW_CHAIN`.

    Refusing the span would leave the run's other spans to be reported as abandoned.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_seen: OrderedDict[tuple[str, str, str], datetime] = OrderedDict()
        # By source too: other producers' inner spans also carry names, as any could be a root.
        self._per_service: Counter[tuple[str, str]] = Counter()

    def admit(self, rows: list[_Row], configured: Container[str], now: datetime) -> set[str]:
        """Rename in place the chains that there is no room for, and return their names."""
        named = dict.fromkeys(map(_NAMING, filter(itemgetter(_CHAIN), rows)))
        with self._lock:
            self._forget(now - _FORGET_CHAIN_AFTER)
            refused = {key for key in named if key[0] not in configured and not self._see(key, now)}
        if refused:
            rows[:] = [
                (*row[:_CHAIN], OVERFLOW_CHAIN, *row[_CHAIN + 1 :])
                if _NAMING(row) in refused
                else row
                for row in rows
            ]
        return {chain for chain, _, _ in refused}

    def _see(self, key: tuple[str, str, str], now: datetime) -> bool:
        if key not in self._last_seen:
            if (
                len(self._last_seen) >= limits.MAX_CHAINS
                or self._per_service[key[1:]] >= limits.MAX_CHAINS_PER_SERVICE
            ):
                return False
            self._per_service[key[1:]] += 1
        self._last_seen[key] = now
        self._last_seen.move_to_end(key)
        return True

    def _forget(self, before: datetime) -> None:
        while self._last_seen and next(iter(self._last_seen.values())) < before:
            pool = self._last_seen.popitem(last=False)[0][1:]
            self._per_service[pool] -= 1
            if not self._per_service[pool]:
                del self._per_service[pool]
