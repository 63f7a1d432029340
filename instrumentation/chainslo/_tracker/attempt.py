"""One attempt of a run: its identity, and when its spans may leave."""

import hashlib
import json
import sys
import threading
import time
from collections.abc import Callable, Hashable

from chainslo._export import process
from chainslo._export.span import Span, Value, new_span_id, new_trace_id
from chainslo._judging.vocabulary import Attribute, Kind
from chainslo._tracker.answers import Answers

_ANNOUNCE_SECONDS = 0.25
# How long a framework may take to say which run this is, as by reading a checkpoint.
_IDENTIFY_SECONDS = 10.0
_MAX_FAILED_TRIES = 1024


def hashed_trace_id(*parts: str) -> int:
    """Stored runs are found by this, so it must never change."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:16])


class Attempt:
    def __init__(self, chain: str, framework: str, run_id: str | None) -> None:
        self.exporter = exporter = process.exporter_for_run()
        self.captures_content = exporter is not None and exporter.settings.capture_content
        self.captures_errors = exporter is not None and (
            exporter.settings.capture_errors or self.captures_content
        )
        self.environment = exporter.settings.environment if exporter else ""
        self.chain = chain
        self.framework = framework
        self.run_id = run_id
        self.conversation_id: str | None = None
        self.labels: dict[str, str] = {}
        self.answers = Answers()
        self.span_id = new_span_id()
        self.start = time.time_ns()
        self.link = _app_span()
        self.forks = process.forks
        self.lock = threading.RLock()
        self.ended = False
        self.is_empty = True
        """No step or call has started."""
        self.awaited_identities = 0
        self.suspended_streams: dict[object, Callable[[], None]] = {}
        self.open_step: Callable[[], str] = str
        self.cancel_scopes: Callable[[], None] | None = None

        self._settled = run_id is not None
        self._trace_id = (
            new_trace_id() if run_id is None else hashed_trace_id(chain, self.environment, run_id)
        )
        self._began = time.monotonic()
        self._held: list[Span] | None = []
        """Spans wait here until the attempt is announced, so its identity can still change."""
        self._last_heartbeat = (0.0, "")
        self._failed_tries: dict[Hashable, None] = {}

    @property
    def is_inherited(self) -> bool:
        """It belongs to the process that forked this one."""
        return self.forks != process.forks

    @property
    def is_announced(self) -> bool:
        return self._held is None

    def settle(self, trace_id: int | None = None) -> int:
        """Fix the trace id, at `trace_id` if it is still free, and return it."""
        with self.lock:
            if not self._settled and trace_id is not None:
                self._trace_id = trace_id
            self._settled = True
            return self._trace_id

    def note_failed_try(self, key: Hashable) -> None:
        self._failed_tries[key] = None
        if len(self._failed_tries) > _MAX_FAILED_TRIES:
            del self._failed_tries[next(iter(self._failed_tries))]

    def is_retry(self, key: Hashable) -> bool:
        return self._failed_tries.pop(key, True) is None

    def attributes(self, kind: Kind) -> dict[str, Value]:
        attributes: dict[str, Value] = {
            Attribute.KIND: kind,
            Attribute.CHAIN: self.chain,
            Attribute.FRAMEWORK: self.framework,
        }
        if self.run_id is not None:
            attributes[Attribute.RUN_ID] = self.run_id
        if self.conversation_id is not None:
            attributes[Attribute.CONVERSATION_ID] = self.conversation_id
        for key, value in list(self.labels.items()):
            attributes[Attribute.LABEL_PREFIX + key] = value
        return attributes

    def open(self) -> None:
        if self.exporter is not None:
            self.exporter.watch(self)

    def emit(self, span: Span) -> None:
        """Call with the lock held."""
        if self.exporter is None:
            return
        if self._held is not None:
            self._held.append(span)
        else:
            span.trace_id = self._trace_id
            self.exporter.add(span)

    def close(self, span: Span | None) -> None:
        """End the attempt with its own span, or with None if it turned out to be no run."""
        self.ended = True
        self.open_step, self.cancel_scopes = str, None
        self.answers.forget()
        if span is not None:
            self._release(span)
        if self.exporter is not None:
            self.exporter.unwatch(self)

    def pulse(self, *, force: bool = False) -> float:
        assert self.exporter is not None
        interval = self.exporter.settings.heartbeat
        now = time.monotonic()
        age = now - self._began
        if not self.is_announced:
            if self.awaited_identities and age < _IDENTIFY_SECONDS:
                return _ANNOUNCE_SECONDS
            if age < _ANNOUNCE_SECONDS and not force:
                return _ANNOUNCE_SECONDS - age
        # Never wait for an agent's thread: this may be a signal handler that interrupted it.
        if not self.lock.acquire(timeout=_ANNOUNCE_SECONDS):
            return 0.0
        try:
            sent_at, sent_step = self._last_heartbeat
            step = self.open_step()
            due = not self.is_announced or step != sent_step or now - sent_at >= interval
            if due and not self.ended:
                self._last_heartbeat = (now, step)
                self._release(self._heartbeat(step))
        finally:
            self.lock.release()
        return interval

    def leave_streams(self) -> None:
        for leave in reversed(list(self.suspended_streams.values())):
            leave()

    def cancel(self) -> None:
        if self.lock.acquire(timeout=_ANNOUNCE_SECONDS):
            try:
                self.leave_streams()
                if self.cancel_scopes is not None:
                    self.cancel_scopes()
            finally:
                self.lock.release()

    def _heartbeat(self, step: str) -> Span:
        attributes = self.attributes(Kind.HEARTBEAT)
        if step:
            attributes[Attribute.STEP] = step
        name = f"heartbeat {self.chain}"
        return Span(name, new_span_id(), self.span_id, self.start, time.time_ns(), attributes)

    def _release(self, announcement: Span) -> None:
        self.settle()
        held, self._held = self._held or [], None
        # An attempt's own span goes last, or a run split over two requests would for a moment
        # look finished without its steps.
        for span in [*held, announcement] if self.ended else [announcement, *held]:
            self.emit(span)


def _app_span() -> tuple[int, int] | None:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not hasattr(trace, "get_current_span"):
        return None
    context = trace.get_current_span().get_span_context()
    return (context.trace_id, context.span_id) if context.is_valid else None
