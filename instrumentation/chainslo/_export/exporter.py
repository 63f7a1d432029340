"""Collects ended spans and heartbeats into batches, off the agent's threads."""

import contextvars
import queue
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from chainslo._export.delivery import Delivery
from chainslo._export.otlp import Encoder
from chainslo._export.span import Span, Value, new_span_id, new_trace_id
from chainslo._guard import guard, warn_once
from chainslo._judging.vocabulary import Attribute, Kind
from chainslo._settings import Settings

TICK_SECONDS = 0.25
_SHORTEST_TICK_SECONDS = 0.05
# Reached only when encoding cannot keep up, as with a `redact` hook that hangs.
_MAX_QUEUED_SPANS = 100_000
# What a flush that the user did not ask for may add to a run or to the process's exit.
_PATIENCE_SECONDS = 2.0
_PATIENCE_IN_TROUBLE_SECONDS = 0.1


class OpenAttempt(Protocol):
    def pulse(self, *, force: bool = False) -> float:
        """Send a heartbeat if one is due, and return the seconds until the next look."""

    def leave_streams(self) -> None:
        """The process is ending: nobody will read on."""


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
        self._losses: deque[int] = deque()
        self._delivery = Delivery(self.settings, self._count_dropped)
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
            self._count_dropped(1, "they were made faster than they could be encoded")
            return
        self._spans.append(span)
        if self._idle:
            self._wake()

    def report_health(self, attributes: dict[str, Value]) -> None:
        self.add(_health_span(attributes))

    def flush(self, timeout: float) -> bool:
        """Send everything now, open attempts included. False if some had to wait on disk."""
        deadline = time.monotonic() + timeout
        self._announce_all()
        if not self._hand_over(timeout):
            return False
        return self._delivery.drain(max(deadline - time.monotonic(), 0), retry_now=True)

    def flush_briefly(self, *, exiting: bool = False) -> None:
        """Flush unasked. Once the server is in trouble the spool takes over, and nobody waits."""
        if exiting:
            for attempt in list(self._attempts):
                with guard:
                    attempt.leave_streams()
            self._announce_all()
        self._hand_over(_PATIENCE_SECONDS)
        troubled = self._delivery.is_troubled
        patience = _PATIENCE_IN_TROUBLE_SECONDS if troubled else _PATIENCE_SECONDS
        self._delivery.drain(patience, retry_now=exiting)

    def retire(self) -> None:
        """Stop the threads as soon as the attempts under way have ended."""
        self._retired = True
        self._wakeups.put(None)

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
                for name, work in (("batch", self._run), ("send", self._delivery.run)):
                    # An empty context, or the thread would hold on to the run that started it.
                    thread = threading.Thread(target=work, name=f"chainslo-{name}", daemon=True)
                    contextvars.Context().run(thread.start)

    def _run(self) -> None:
        pause = TICK_SECONDS
        while not self._retired or self._attempts or self._spans:
            self._idle = True
            if not (self._attempts or self._spans or self._losses or self._delivery.has_backlog):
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
        self._delivery.drain(_PATIENCE_SECONDS, retry_now=False)
        self._delivery.close()

    def _hand_over(self, timeout: float = -1) -> bool:
        if not self._collecting.acquire(timeout=timeout):
            return False
        try:
            for batch in self._encoder.batches(self._take()):
                self._delivery.submit(batch)
            # After the spans, since storing those may itself have dropped older ones.
            if dropped := sum(self._losses.popleft() for _ in range(len(self._losses))):
                for batch in self._encoder.batches(
                    [_health_span({Attribute.DROPPED_SPANS: dropped})]
                ):
                    self._delivery.submit(batch)
        finally:
            self._collecting.release()
        return True

    def _take(self) -> Iterator[Span]:
        for _ in range(len(self._spans)):
            if self._spans:
                yield self._spans.popleft()

    def _count_dropped(self, spans: int, reason: str) -> None:
        warn_once(f"dropped:{reason}", "dropping spans because %s", reason)
        with suppress(IndexError):
            spans += self._losses.pop()
        self._losses.append(spans)
        if self._idle:
            self._wake()


def _health_span(attributes: dict[str, Value]) -> Span:
    now = time.time_ns()
    attributes = {Attribute.KIND: Kind.HEALTH, **attributes}
    return Span("chainslo.health", new_span_id(), 0, now, now, attributes, new_trace_id())
