"""Gives one of the user's OpenTelemetry exporters a copy of each batch, on a thread of its own."""

import os
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from chainslo._export.otlp import attributes_of
from chainslo._guard import warn_once

_MEMORY_BYTES = 16 * 2**20
_SLOW_SECONDS = 1.0

# OpenTelemetry promises an exporter one call at a time, but a second `instrument()` gives it a
# second forwarder. By process too, since a forked child may inherit a lock that is held.
_turns: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()


class Forwarder:
    """The SDK's `BatchSpanProcessor` would do, but it flushes on the caller's thread, untimed."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self._turn = _turns.setdefault((os.getpid(), id(exporter)), threading.RLock())
        self._bodies: deque[bytes] = deque()
        self._flushes: list[threading.Event] = []
        self._wakeups: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._submitted_bytes = self._taken_bytes = self._flushed_bytes = 0
        self._busy_since: float | None = None
        self._was_slow = False

    @property
    def is_troubled(self) -> bool:
        since = self._busy_since
        return self._was_slow or (since is not None and time.monotonic() - since > _SLOW_SECONDS)

    def submit(self, body: bytes) -> None:
        if self._submitted_bytes - self._taken_bytes > _MEMORY_BYTES:
            self._warn("cannot keep up")
            return
        self._submitted_bytes += len(body)
        self._bodies.append(body)
        self._wakeups.put(True)

    def flush(self, timeout: float) -> None:
        if self._flushed_bytes != self._submitted_bytes:
            self._flushes.append(done := threading.Event())
            self._wakeups.put(True)
            done.wait(timeout)
            self._flushes.remove(done)

    def close(self) -> None:
        """The exporter is the user's, who may go on using it, so it is not shut down."""
        self._wakeups.put(False)

    def run(self) -> None:
        while self._wakeups.get():
            flushes = [done for done in self._flushes.copy() if not done.is_set()]
            for _ in range(len(self._bodies)):
                self._taken_bytes += len(body := self._bodies.popleft())
                self._call("export", list(_readable_spans(body)))
            if flushes:
                self._call("force_flush")
                self._flushed_bytes = self._taken_bytes
            for done in flushes:
                done.set()

    def _call(self, method: str, *arguments: object) -> None:
        self._busy_since = began = time.monotonic()
        try:
            with self._turn:
                if getattr(self._exporter, method)(*arguments) is SpanExportResult.FAILURE:
                    self._warn("failed")
        except BaseException as error:
            self._warn(f"raised {type(error).__name__}")
        self._busy_since, self._was_slow = None, time.monotonic() - began > _SLOW_SECONDS

    def _warn(self, problem: str) -> None:
        text = f"the exporter {type(self._exporter).__name__} {problem}"
        warn_once(text, "%s, so it misses some spans", text)


def _readable_spans(body: bytes) -> Iterator[ReadableSpan]:
    """Read back what the server is sent, so that the two cannot differ."""
    (group,) = ExportTraceServiceRequest.FromString(body).resource_spans
    (scoped,) = group.scope_spans
    resource = Resource(attributes_of(group.resource.attributes))
    scope = InstrumentationScope(scoped.scope.name, scoped.scope.version)
    for span in scoped.spans:
        is_error = span.status.code == span.status.STATUS_CODE_ERROR
        yield ReadableSpan(
            name=span.name,
            context=_context(span.trace_id, span.span_id),
            parent=_context(span.trace_id, span.parent_span_id) if span.parent_span_id else None,
            resource=resource,
            attributes=attributes_of(span.attributes),
            links=[Link(_context(link.trace_id, link.span_id)) for link in span.links],
            kind=SpanKind.CLIENT if span.kind == span.SPAN_KIND_CLIENT else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if is_error else StatusCode.UNSET),
            start_time=span.start_time_unix_nano,
            end_time=span.end_time_unix_nano,
            instrumentation_scope=scope,
        )


def _context(trace_id: bytes, span_id: bytes) -> SpanContext:
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), False, sampled)
