"""Collects ended spans and heartbeats into batches, off the agent's threads."""

import queue
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from chainslo._export import background
from chainslo._export.delivery import Delivery
from chainslo._export.losses import Losses
from chainslo._export.otlp import Encoder
from chainslo._export.span import Span, Value, new_span_id, new_trace_id
from chainslo._guard import guard
from chainslo._judging.vocabulary import Attribute, Kind
from chainslo._settings import Settings

if TYPE_CHECKING:
    from chainslo._export.forwarding import Forwarder

TICK_SECONDS = 0.25
_SHORTEST_TICK_SECONDS = 0.05
# Reached only when encoding cannot keep up, as with a `redact` hook that hangs.
_MAX_QUEUED_SPANS = 100_000
# What a flush that the user did not ask for may add to a run or to the process's exit.
_PATIENCE_SECONDS = 2.0
_PATIENCE_IN_TROUBLE_SECONDS = 0.1


class OpenAttempt(Protocol):
    lock: threading.RLock

    def pulse(self, *, force: bool = False) -> float:
        """Send a heartbeat if one is due, and return the seconds until the next look."""

    def leave_streams(self) -> None:
        """The process is ending: nobody will read on."""

    def cancel(self) -> None:
        """The process is about to die."""


class Exporter:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._encoder = Encoder(settings)
        self._retired = False
        self.reset()
        if self._delivery.find_backlog():
            self._wake()

    def reset(self) -> None:
        """Start afresh, as a forked child must: what it inherited is the parent's to send."""
        self._spans: deque[Span] = deque()
        self._attempts: dict[OpenAttempt, None] = {}
        self.health_reports: list[dict[str, Value]] = []
        self._losses = Losses(lambda: self._wake() if self._idle else None)
        self._lost_at_last_flush = 0
        self._delivery = Delivery(self.settings, self._losses)
        self._forwarders = _forwarders(self.settings)
        # A span can end in a finalizer or a signal handler, so this side takes no plain lock.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._starting = threading.Lock()
        self._collecting = threading.RLock()
        self._idle = True

    def watch(self, attempt: OpenAttempt) -> None:
        self._attempts[attempt] = None
        if self._idle:
            self._wake()

    def unwatch(self, attempt: OpenAttempt) -> None:
        self._attempts.pop(attempt, None)

    def add(self, span: Span) -> None:
        if len(self._spans) >= _MAX_QUEUED_SPANS:
            self._losses.add(1, "they were made faster than they could be encoded")
            return
        self._spans.append(span)
        if self._idle:
            self._wake()

    def report_health(self, attributes: dict[str, Value]) -> None:
        self.health_reports.append(attributes)
        self.add(_health_span(attributes))

    def flush(self, timeout: float) -> bool:
        """Send everything now, open attempts included.

        False if some had to wait on disk, or some were dropped since the last call.
        """
        deadline, lost_before = time.monotonic() + timeout, self._lost_at_last_flush
        self._announce_all()
        sent = self._hand_over(timeout) and self._drain(_until(deadline), retry_now=True)
        for forwarder in self._forwarders:
            forwarder.flush(_until(deadline))
        self._lost_at_last_flush = self._losses.total
        return sent and self._lost_at_last_flush == lost_before

    def flush_briefly(self, *, retry_now: bool = False) -> None:
        """Flush unasked. Once the server is in trouble the spool takes over, and nobody waits."""
        self._hand_over(_PATIENCE_SECONDS)
        began = time.monotonic()
        self._drain(_patience(self._delivery.is_troubled), retry_now=retry_now)
        for forwarder in self._forwarders:
            forwarder.flush(_until(began + _patience(forwarder.is_troubled)))

    def secure(self) -> None:
        """Put all that has been recorded where a kill cannot lose it."""
        self._hand_over(_PATIENCE_SECONDS)
        if not self._delivery.put_on_disk():
            self._drain(_patience(self._delivery.is_troubled), retry_now=False)

    def flush_at_end(self, *, cancel: bool) -> None:
        """The process is ending. With `cancel`, no more of the program will run."""
        for attempt in list(self._attempts):
            with guard:
                if cancel:
                    attempt.cancel()
                else:
                    attempt.leave_streams()
        self._announce_all()
        self.flush_briefly(retry_now=True)

    def holds_lock(self) -> bool:
        """Whether a flush on another thread would have to wait for this one."""
        locks = [self._collecting, *(attempt.lock for attempt in list(self._attempts))]
        return self._delivery.holds_lock() or any(lock._is_owned() for lock in locks)  # type: ignore[attr-defined]

    def retire(self) -> None:
        """Stop the threads as soon as the attempts under way have ended."""
        self._retired = True
        self._wakeups.put(None)

    def _drain(self, timeout: float, *, retry_now: bool) -> bool:
        deadline, lost = time.monotonic() + timeout, self._losses.total
        sent = self._delivery.drain(timeout, retry_now=retry_now)
        # The answer may have told of a loss, and the process may not live to the next tick.
        if self._losses.total != lost and self._hand_over(_until(deadline)):
            return self._delivery.drain(_until(deadline), retry_now=retry_now)
        return sent

    def _announce_all(self) -> None:
        for attempt in list(self._attempts):
            with guard:
                attempt.pulse(force=True)

    def _wake(self) -> None:
        self._idle = False
        self._wakeups.put(None)
        # Threads start on first use, so that a server which forks its workers has none to lose.
        if self._starting.acquire(blocking=False):
            # An interpreter that is shutting down starts no threads; the exit flush then spools.
            with suppress(RuntimeError):
                background.start("batch", self._run)
                background.start("send", self._delivery.run)
                for forwarder in self._forwarders:
                    background.start("forward", forwarder.run)

    def _run(self) -> None:
        pause = TICK_SECONDS
        while not self._retired or self._attempts or self._spans:
            self._idle = True
            has_work = self._attempts or self._spans or self._losses.are_new
            if not (has_work or self._delivery.has_backlog):
                self._wakeups.get()
            self._idle = False
            time.sleep(pause)
            while not self._wakeups.empty():
                self._wakeups.get()
            pause = TICK_SECONDS
            for attempt in list(self._attempts):
                with guard:
                    pause = max(min(pause, attempt.pulse()), _SHORTEST_TICK_SECONDS)
            with guard:
                self._hand_over()
                self._delivery.check_progress()
        self._drain(_PATIENCE_SECONDS, retry_now=False)
        self._delivery.close()
        for forwarder in self._forwarders:
            forwarder.flush(_PATIENCE_SECONDS)
            forwarder.close()

    def _hand_over(self, timeout: float = -1) -> bool:
        if not self._collecting.acquire(timeout=timeout):
            return False
        try:
            had_spans = bool(self._spans)
            for batch in self._encoder.batches(self._take()):
                self._delivery.submit(batch)
                for forwarder in self._forwarders:
                    forwarder.submit(batch.body)
            # After the spans, since storing those may itself have dropped older ones. Only the
            # server is told: the other exporters have those spans.
            for cause, dropped in self._losses.take(with_spans=had_spans).items():
                span = _health_span({Attribute.DROPPED_SPANS: dropped, Attribute.DROP_CAUSE: cause})
                self._delivery.submit(self._encoder.report(span, dropped))
        finally:
            self._collecting.release()
        return True

    def _take(self) -> Iterator[Span]:
        for _ in range(len(self._spans)):
            if self._spans:
                yield self._spans.popleft()


def _forwarders(settings: Settings) -> list["Forwarder"]:
    if not settings.exporters:
        return []
    # It needs the extra `otel`.
    from chainslo._export.forwarding import Forwarder

    return [Forwarder(exporter) for exporter in settings.exporters]


def _patience(is_troubled: bool) -> float:
    return _PATIENCE_IN_TROUBLE_SECONDS if is_troubled else _PATIENCE_SECONDS


def _until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


def _health_span(attributes: dict[str, Value]) -> Span:
    now = time.time_ns()
    attributes = {Attribute.KIND: Kind.HEALTH, **attributes}
    return Span("chainslo.health", new_span_id(), 0, now, now, attributes, new_trace_id())
