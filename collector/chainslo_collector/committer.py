"""Group commit: one thread writes everything that is queued, and only then acknowledges it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime, timedelta

from chainslo_collector import limits
from chainslo_collector.errors import Overloaded
from chainslo_collector.normalise import Export
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError
from chainslo_storage.uptime import record_uptime
from chainslo_storage.writer import write_health, write_spans

_log = logging.getLogger(__name__)

PULSE_EVERY = timedelta(seconds=5)
# An insert costs as much as a thousand spans and makes a part to merge, so small requests share one.
_MIN_SECONDS_BETWEEN_COMMITS = 0.1
# A longer gap between pulses means that this process was frozen, or storage hung.
_LONGEST_UNBROKEN_GAP = 3 * PULSE_EVERY

_Waiting = tuple[Export, Future[None]]


class Committer:
    """Also records when spans could be taken, so that an outage abandons no run."""

    def __init__(
        self,
        database: Database,
        clock: Clock = utc_now,
        on_write: Callable[[], None] = lambda: None,
    ) -> None:
        self._database = database
        self._clock = clock
        self._on_write = on_write
        self._changed = threading.Condition()
        self._waiting: list[_Waiting] = []
        self._queued_spans = 0
        self._closed = False
        self._interrupted = False
        self._stretch: tuple[datetime, datetime] | None = None
        self.failure: str | None = None
        """Why the last write failed, if it did."""
        self._thread = threading.Thread(target=self._run, name="chainslo-committer", daemon=True)
        self._thread.start()

    def submit(self, export: Export) -> Future[None]:
        """Queue a request. The future ends when it is on disk, or with a `StorageError`."""
        done: Future[None] = Future()
        # A sender that hangs up cannot take its rows back.
        done.set_running_or_notify_cancel()
        with self._changed:
            if self._closed:
                raise Overloaded("The server is shutting down.")
            if self._queued_spans >= limits.MAX_QUEUED_SPANS:
                self._interrupted = True
                raise Overloaded("Spans are arriving faster than they can be stored.")
            self._waiting.append((export, done))
            self._queued_spans += len(export.rows)
            self._changed.notify()
        return done

    def pulse(self) -> None:
        """Record that spans could be taken until now. Call it at least every `PULSE_EVERY`."""
        now = self._clock()
        interrupted, self._interrupted = self._interrupted, False
        stretch, self._stretch = self._stretch, None
        since = now
        if stretch and not interrupted and now - stretch[1] <= _LONGEST_UNBROKEN_GAP:
            since = stretch[0]
        if self._write(lambda: record_uptime(self._database, since, now)) is None:
            self._stretch = (since, now)

    def close(self) -> None:
        """Write what is queued, and refuse anything later."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        next_commit = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                self._changed.wait_for(lambda: self._closed, next_commit - time.monotonic())
                group, self._waiting = self._waiting, []
            if not group:
                return
            next_commit = time.monotonic() + _MIN_SECONDS_BETWEEN_COMMITS
            self._commit(group)
            del group

    def _commit(self, group: list[_Waiting]) -> None:
        rows = [row for export, _ in group for row in export.rows]

        def write() -> None:
            now = self._clock()
            write_spans(self._database, rows, now)
            write_health(self._database, [row for each, _ in group for row in each.health], now)

        error = self._write(write)
        with self._changed:
            self._queued_spans -= len(rows)
        for _, done in group:
            if error is None:
                done.set_result(None)
            else:
                done.set_exception(error)

    def _write(self, write: Callable[[], None]) -> StorageError | None:
        try:
            write()
        # Whatever went wrong, the senders must hear of it and the thread must live.
        except Exception as error:
            if self.failure is None:
                _log.error("Cannot store spans: %s", error)
            self.failure, self._interrupted = str(error), True
            return StorageError(self.failure)
        if self.failure is not None:
            _log.info("Storing spans again.")
        self.failure = None
        self._on_write()
        return None
