"""Group commit: a thread writes everything that is queued, and only then acknowledges it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import NamedTuple

from chainslo_collector import limits
from chainslo_collector.errors import Overloaded, Unavailable
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.database import Database
from chainslo_storage.feedback import SentFeedback, write_feedback
from chainslo_storage.uptime import record_uptime
from chainslo_storage.writer import EncodedSpans, HealthReport, write_health, write_spans

_log = logging.getLogger(__name__)

PULSE_EVERY = timedelta(seconds=5)
# An insert costs as much as a thousand spans and makes a part to merge, so requests share one.
_MIN_SECONDS_BETWEEN_COMMITS = 0.1
# Under a flood, a group of this many spans goes on growing for as long as requests keep coming.
_FLOOD_SPANS = 1000
_FLOOD_GAP_SECONDS = 0.05
_FLOOD_LONGEST_SECONDS = 0.5
# A longer gap between pulses means that this process was frozen, storage hung or the clock jumped.
_LONGEST_UNBROKEN_GAP = 3 * PULSE_EVERY
# An insert syncs one part for each day that it touches, so older spans get a queue of their own.
_BACKFILL_AGE = timedelta(days=3)
# When this many requests of a failed group also fail alone, the fault is not theirs.
_FAILURES_THAT_MEAN_AN_OUTAGE = 2


class Submission(NamedTuple):
    """What one request adds to storage."""

    spans: EncodedSpans
    health: list[HealthReport]
    feedback: Sequence[SentFeedback] = ()
    team: str = ""

    @property
    def size(self) -> int:
        return self.spans.count + len(self.health) + len(self.feedback)


_Waiting = tuple[Submission, Future[str | None]]


class PendingWrite(NamedTuple):
    done: Future[str | None]
    """Gives None once the request is on disk, or else why it is not."""

    patience: float
    """Seconds after which to take storage for hung."""


class Committer:
    """Also records when spans could be taken, so that an outage abandons no run."""

    def __init__(
        self,
        database: Database,
        clock: Clock = utc_now,
        on_stored: Callable[[int], None] = lambda spans: None,
    ) -> None:
        self._database = database
        self._clock = clock
        self._on_stored = on_stored
        self._interrupted = False
        self._stretch: tuple[datetime, datetime] | None = None
        self._error: str | None = None
        self._live = _Queue(
            "chainslo-committer", self._store_live, lambda: limits.MAX_STORING_SECONDS
        )
        self._backfill = _Queue(
            "chainslo-backfill", self._store, lambda: limits.MAX_BACKFILL_SECONDS
        )

    @property
    def failure(self) -> str | None:
        """Why spans cannot be stored now, if they cannot."""
        return "Storage has not answered in time." if self._live.stuck else self._error

    def submit(self, submission: Submission) -> PendingWrite:
        if submission.spans.started_before(self._clock() - _BACKFILL_AGE):
            return self._backfill.add(submission)
        try:
            return self._live.add(submission)
        except (Overloaded, Unavailable):
            self.interrupt()
            raise

    def interrupt(self) -> None:
        """Note that a sender was turned away through no fault of its own."""
        self._interrupted = True

    def pulse(self) -> None:
        """Record that spans could be taken until now. Call it at least every `PULSE_EVERY`."""
        now = self._clock()
        interrupted, self._interrupted = self._interrupted or self._live.stuck, False
        stretch, self._stretch = self._stretch, None
        since = now
        if stretch and not interrupted and stretch[1] <= now <= stretch[1] + _LONGEST_UNBROKEN_GAP:
            since = stretch[0]
        error = self._write(lambda: record_uptime(self._database, since, now))
        if self._noted(error) is None:
            self._stretch = (since, now)

    def close(self) -> None:
        """Write what is queued, and refuse anything later."""
        self._live.close()
        self._backfill.close()

    def _store_live(self, submissions: list[Submission]) -> str | None:
        return self._noted(self._store(submissions))

    def _store(self, submissions: list[Submission]) -> str | None:
        def write() -> None:
            now = self._clock()
            write_spans(self._database, [each.spans for each in submissions], now)
            write_health(self._database, [row for each in submissions for row in each.health], now)
            feedback = [row for each in submissions for row in each.feedback]
            write_feedback(self._database, feedback, now)
            self._on_stored(sum(each.spans.count for each in submissions) + len(feedback))

        return self._write(write)

    def _write(self, write: Callable[[], None]) -> str | None:
        try:
            write()
        # Whatever went wrong, the senders must hear of it and the thread must live.
        except Exception as error:
            return f"Cannot store spans: {error}"
        return None

    def _noted(self, error: str | None) -> str | None:
        if error:
            self.interrupt()
        if error and not self._error:
            _log.error("%s", error)
        elif self._error and not error:
            _log.info("Storage takes writes again.")
        self._error = error
        return error


class _Queue:
    def __init__(
        self,
        name: str,
        store: Callable[[list[Submission]], str | None],
        patience: Callable[[], float],
    ) -> None:
        self._store = store
        self._patience = patience
        self._changed = threading.Condition()
        self._waiting: list[_Waiting] = []
        self._spans: Counter[str] = Counter()
        self._closed = False
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def stuck(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > self._patience()

    def add(self, submission: Submission) -> PendingWrite:
        done: Future[str | None] = Future()
        # A sender that hangs up cannot take its rows back.
        done.set_running_or_notify_cancel()
        with self._changed:
            if self._closed:
                raise Unavailable("The server is shutting down.")
            if self.stuck:
                raise Unavailable("Storage has not answered in time.")
            if self._spans[submission.team] >= limits.MAX_QUEUED_SPANS:
                raise Overloaded("Spans are arriving faster than they can be stored.")
            self._waiting.append((submission, done))
            self._spans[submission.team] += submission.size
            self._changed.notify()
        return PendingWrite(done, self._patience())

    def close(self) -> None:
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
                self._wait_out_flood()
                group, self._waiting = self._waiting, []
            if not group:
                return
            self._busy_since = time.monotonic()
            next_commit = self._busy_since + _MIN_SECONDS_BETWEEN_COMMITS
            self._commit(group)
            del group

    def _wait_out_flood(self) -> None:
        until = time.monotonic() + _FLOOD_LONGEST_SECONDS
        while self._spans.total() >= _FLOOD_SPANS and not self._closed and time.monotonic() < until:
            if not self._changed.wait(_FLOOD_GAP_SECONDS):
                return

    def _commit(self, group: list[_Waiting]) -> None:
        submissions = [submission for submission, _ in group]
        error = self._store(submissions)
        errors = self._one_by_one(submissions) if error and len(group) > 1 else [error] * len(group)
        with self._changed:
            for each in submissions:
                self._spans[each.team] -= each.size
            self._busy_since = None
        for (_, done), own_error in zip(group, errors, strict=True):
            done.set_result(own_error)

    def _one_by_one(self, submissions: list[Submission]) -> list[str | None]:
        """Keep a request that storage will not take from failing those beside it."""
        errors: list[str | None] = []
        for submission in submissions:
            latest = errors[-_FAILURES_THAT_MEAN_AN_OUTAGE:]
            outage = len(latest) == _FAILURES_THAT_MEAN_AN_OUTAGE and all(latest)
            errors.append(latest[-1] if outage else self._store([submission]))
        return errors
