"""Checks that a pass has read what its batches name, since a replica may answer without it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from chainslo._judging.spans import SpanRow
from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.database import Database
from chainslo_storage.rollup import queue
from chainslo_storage.rollup.queue import QueuedBatch
from chainslo_storage.state import read_state
from chainslo_storage.traces import Trace, TraceHour

_log = logging.getLogger(__name__)

DELETED_UNTIL = "deleted_until"
"""The state that says up to when spans may have been deleted on request."""

# A later pass over the same trace may meet a replica that is further behind.
_REMEMBERED_US = 120 * 10**6
# Spans that were sent again replace their first copies, which then look as if they had not come.
_DOUBTED_US = 10 * 10**6
# By then they went down with the only replica that had them.
_LOST_US = 24 * 3600 * 10**6
_LOOKS_AT_FEEDBACK = (timedelta(seconds=3), timedelta(seconds=20), timedelta(minutes=5))
_LOOK_AT_DOUBTS = timedelta(minutes=5)

_Insert = tuple[int, int]
"""When spans were received, and an hour in which they lie."""


class LagWatch:
    """For each pass, call `expect`, then `is_whole` for each trace that was read, then `unread`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[bytes, set[_Insert]] = {}
        self._named: dict[QueuedBatch, set[bytes]] = {}
        self._unseen: dict[bytes, set[_Insert]] = {}
        self._sealed_before: dict[bytes, int] = {}
        self._held: set[bytes] = set()
        self._later: dict[datetime, list[QueuedBatch | TraceHour]] = defaultdict(list)
        self._now, self._deleted_until = EPOCH, -1

    def expect(
        self, batches: Sequence[QueuedBatch], shares: int, traces: Iterable[Trace], now: datetime
    ) -> None:
        oldest = microseconds(now) - _REMEMBERED_US
        self._known = {k: v for k, v in self._known.items() if v and max(v)[0] > oldest}
        self._now, self._deleted_until, self._held = now, -1, set()
        self._sealed_before = {trace.id: trace.sealed_before for trace in traces}
        self._named, self._unseen = {}, {}
        for batch, trace_hours in queue.contents(self._database, batches, shares).items():
            self._named[batch] = {trace_id for trace_id, _ in trace_hours}
            for trace_id, hour in trace_hours:
                known = self._unseen[trace_id] = self._known.setdefault(trace_id, set())
                if not batch.requeued:
                    known.add((microseconds(batch.received_at), hour))
                elif trace_id not in self._sealed_before:
                    self._held.add(trace_id)  # The row that this very pass wrote has not come.

    def is_whole(self, rows: Sequence[SpanRow]) -> bool:
        read = {(row.received_at, row.started_at // (3600 * 10**9) * 3600) for row in rows}
        return self._check(rows[0].trace_id, read)

    def unread(self, batches: Sequence[QueuedBatch]) -> list[QueuedBatch]:
        """Return those that must stay in the queue."""
        for trace_id in list(self._unseen):
            self._check(trace_id, set())
        for wait in _LOOKS_AT_FEEDBACK:
            self._later[self._now + wait] += (batch for batch in batches if batch.is_feedback)
        return [
            batch
            for batch in batches
            if batch not in self._named or not self._held.isdisjoint(self._named[batch])
        ]

    def due(self, now: datetime) -> tuple[list[QueuedBatch], list[TraceHour]]:
        """Return the feedback and the traces whose reading could not be checked, for another go."""
        due = [each for at in list(self._later) if at <= now for each in self._later.pop(at)]
        feedback = [each for each in due if isinstance(each, QueuedBatch)]
        return feedback, [each for each in due if not isinstance(each, QueuedBatch)]

    def _check(self, trace_id: bytes, read: set[_Insert]) -> bool:
        is_whole, known = True, self._unseen.pop(trace_id, set())
        for received_at, hour in known - read:
            age = microseconds(self._now) - received_at
            if hour < self._sealed_before.get(trace_id, 0):
                continue
            is_replaced = any(at > received_at and there == hour for at, there in read)
            may_be_gone = is_replaced or received_at <= self._last_deletion()
            is_whole &= may_be_gone or age >= _LOST_US
            if abs(age) < (_DOUBTED_US if may_be_gone else _LOST_US):
                self._held.add(trace_id)
                continue
            known.remove((received_at, hour))
            self._later[self._now + _LOOK_AT_DOUBTS].append((trace_id, hour))
            if not may_be_gone:
                _log.error("Spans of trace %s are on no replica that answers.", trace_id.hex())
        return is_whole

    def _last_deletion(self) -> int:
        if self._deleted_until < 0:
            self._deleted_until = int(read_state(self._database, DELETED_UNTIL) or 0)
        return self._deleted_until
