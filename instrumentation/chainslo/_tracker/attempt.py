"""One attempt of a run: its identity, and when its spans may leave."""

import hashlib
import json
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Protocol

from chainslo._export import process
from chainslo._export.span import Span, Value, new_span_id, new_trace_id
from chainslo._judging.usage import Usage
from chainslo._judging.vocabulary import PLAIN, Attribute, Kind
from chainslo._tracker import spending
from chainslo._tracker.answers import Answers
from chainslo._tracker.meter import Meter
from chainslo._tracker.other_tools import ids_around

_ANNOUNCE_SECONDS = 0.25
# How long a framework may take to say which run this is, as by reading a checkpoint.
_IDENTIFY_SECONDS = 10.0
_MAX_FAILED_TRIES = 1024
_MAX_CAPTURED = 256
_MOST_MOVED = 256


class CapturedCall(Protocol):
    def is_repeated_by(self, model: str | None, usage: Usage) -> bool: ...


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
        self.conversation_owner = ""
        """Where conversation ids differ only within one user, that user."""
        self.labels: dict[str, str] = {}
        self.answers = Answers()
        self.captured_calls: deque[CapturedCall] = deque(maxlen=_MAX_CAPTURED)
        """The latest calls of providers' clients, which `record_model_call()` may repeat."""
        self.span_id = new_span_id()
        self.start = time.time_ns()
        self.link, self.other_ids = ids_around()
        self.resumes: str | None = None
        """The span id of the attempt that this one continues."""
        self.meter: Meter | None = None
        """That of the run's own budget."""
        self.has_remains = False
        """It was given up on, so work that goes on after its end is still its own."""
        self.forks = process.forks
        self.lock = threading.RLock()
        self.ended = False
        self.is_empty = True
        """No step or call has started."""
        self.awaited_identities = 0
        self.suspended_streams: dict[object, Callable[[], None]] = {}
        self.open_step: Callable[[], str] = str
        self.open_call: Callable[[], dict[str, Value]] = dict
        self.cancel_scopes: Callable[[], None] | None = None

        self._settled = run_id is not None
        self._trace_id = (
            new_trace_id() if run_id is None else hashed_trace_id(chain, self.environment, run_id)
        )
        self._began = time.monotonic()
        self._held: list[Span] | None = []
        """Spans wait here until the attempt is announced, so its identity can still change."""
        self._sent: list[Span] | None = [] if framework == PLAIN and run_id is None else None
        """Kept in case a `chain()` block goes on to resume a run, to whose trace they then move."""
        self._last_heartbeat: tuple[float, dict[str, Value]] = (0.0, {})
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
            self._settled, self._sent = True, None
            return self._trace_id

    def move_to(self, trace_id: int) -> bool:
        """Become an attempt of another run, unless this one's id has been given out."""
        with self.lock:
            sent, old = self._sent, self._trace_id
            if self.is_announced and sent is not None and self.exporter is not None:
                self._trace_id, now = trace_id, time.time_ns()
                said: dict[str, Value] = {Attribute.KIND: Kind.WITHDRAWAL}
                self.exporter.add(Span("withdrawal", new_span_id(), 0, self.start, now, said, old))
                for span in sent:
                    self.exporter.add(replace(span, trace_id=trace_id))
            return self.settle(trace_id) == trace_id

    def join(self, trace_id: int) -> None:
        """Stand for an attempt in another process, which sends its own heartbeats and span."""
        self.settle(trace_id)
        self._held = None

    def _spender(self) -> str | None:
        """Whose totals the run's budget goes by, if not this attempt's alone."""
        if self.meter is None or self.meter.budget.scope == "attempt":
            return None
        if self.meter.budget.scope == "conversation" and self.conversation_id is not None:
            parts = (self.chain, self.environment, self.conversation_owner, self.conversation_id)
            return f"{hashed_trace_id(*parts):032x}"
        return f"{self._trace_id:032x}"

    def recall_spending(self, *saved: object) -> None:
        """Count what earlier attempts used: here, and as `spending_to_save()` gave it."""
        if self.meter is not None and (spender := self._spender()):
            self.meter.earlier |= spending.recall(spender)
            for text in saved:
                self.meter.earlier |= spending.from_text(spender, text)

    def spending_to_save(self) -> str | None:
        spender = self._spender()
        return spending.as_text(spender, self.meter.total()) if self.meter and spender else None

    def claim_captured(self, model: str | None, usage: Usage) -> bool:
        """Whether a call like this has been recorded already. Each is claimed only once."""
        with self.lock:
            calls = reversed(list(self.captured_calls))
            if same := next((each for each in calls if each.is_repeated_by(model, usage)), None):
                self.captured_calls.remove(same)
            return same is not None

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
        if self.resumes is not None:
            attributes[Attribute.RESUMES] = self.resumes
        for tool, its_id in list(self.other_ids.items()):
            attributes[Attribute.OTHER_ID_PREFIX + tool] = its_id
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
            if self._sent is not None:
                self._sent.append(span)
                self._sent = self._sent if len(self._sent) <= _MOST_MOVED else None

    def secure(self) -> None:
        """Make sure that what it has emitted outlives a kill. Call without the lock."""
        if self.exporter is not None and not self.is_inherited:
            self.pulse(force=True)
            self.exporter.secure()

    def close(self, span: Span | None) -> None:
        """End the attempt with its own span, or with None if it turned out to be no run."""
        self.ended = True
        self.open_step, self.open_call, self.cancel_scopes = str, dict, None
        self.answers.forget()
        self.captured_calls.clear()
        self._sent = None
        if self.meter is not None and (spender := self._spender()):
            spending.remember(spender, self.meter.earlier, self.meter.own())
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
            sent_at, sent_place = self._last_heartbeat
            place = self.open_call()
            if step := self.open_step():
                place[Attribute.STEP] = step
            due = not self.is_announced or place != sent_place or now - sent_at >= interval
            if due and not self.ended:
                self._last_heartbeat = (now, place)
                self._release(self._heartbeat(place))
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

    def _heartbeat(self, place: dict[str, Value]) -> Span:
        attributes = self.attributes(Kind.HEARTBEAT) | place
        name = f"heartbeat {self.chain}"
        return Span(name, new_span_id(), self.span_id, self.start, time.time_ns(), attributes)

    def _release(self, announcement: Span) -> None:
        self._settled = True
        held, self._held = self._held or [], None
        # An attempt's own span goes last, or a run split over two requests would for a moment
        # look finished without its steps.
        for span in [*held, announcement] if self.ended else [announcement, *held]:
            self.emit(span)
