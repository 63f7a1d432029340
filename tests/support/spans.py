"""Builds the spans that the SDK would send for a run, at any time in the past.

run = Run("triage", at=yesterday, version="2")
run.step("read").model(step="write").step("write", "failed", error="TimeoutError")
pipeline.send(run.end("failed", stopped_at="write", error="TimeoutError").spans)
"""

import random
from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from chainslo._vocabulary import SCOPE, Attribute, ResourceAttribute
from chainslo_storage.clock import microseconds, utc_now

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_ids = random.Random()


class Sent(NamedTuple):
    resource: tuple
    span: Span


def key_values(attributes):
    return [
        KeyValue(key=key, value=AnyValue(**{_FIELDS[type(value)]: value}))
        for key, value in attributes.items()
        if value is not None
    ]


def encode(spans, scope=SCOPE):
    by_resource = defaultdict(list)
    for resource, span in spans:
        by_resource[resource].append(span)
    request = ExportTraceServiceRequest()
    for resource, group in by_resource.items():
        added = request.resource_spans.add(resource={"attributes": key_values(dict(resource))})
        added.scope_spans.add(scope={"name": scope}, spans=group)
    return request.SerializeToString()


class Run:
    """Each span starts at `now` and moves it on, unless `parallel` is set."""

    def __init__(
        self,
        chain,
        at=None,
        *,
        service="agent",
        version="",
        environment="",
        labels=None,
        run_id=None,
        conversation_id=None,
        framework="langgraph",
    ):
        self.now = at or utc_now() - timedelta(minutes=1)
        self.trace_id = _ids.randbytes(16)
        self.id = self.trace_id.hex()
        self.spans = []
        self.resource = {
            ResourceAttribute.SERVICE: service,
            ResourceAttribute.VERSION: version,
            ResourceAttribute.ENVIRONMENT: environment,
        }
        self._identity = {
            Attribute.CHAIN: chain,
            Attribute.RUN_ID: run_id,
            Attribute.FRAMEWORK: framework,
            Attribute.CONVERSATION_ID: conversation_id,
            **{Attribute.LABEL_PREFIX + key: value for key, value in (labels or {}).items()},
        }
        self.resume()

    def resume(self, **after):
        """Begin the next attempt."""
        self.now += timedelta(**after)
        self._attempt_id, self._attempt_start = _ids.randbytes(8), self.now
        return self

    def step(self, path, outcome="completed", *, retry=None, **timing):
        return self._child(
            "step", outcome, {Attribute.STEP: path, Attribute.RETRY: retry}, **timing
        )

    def model(
        self,
        name="gpt-4o-mini",
        outcome="completed",
        *,
        step=None,
        provider="openai",
        input_tokens=100,
        output_tokens=20,
        fingerprint=None,
        **timing,
    ):
        attributes = {
            Attribute.REQUEST_MODEL: name,
            Attribute.PROVIDER: provider,
            Attribute.STEP: step,
            Attribute.INPUT_TOKENS: input_tokens,
            Attribute.OUTPUT_TOKENS: output_tokens,
            Attribute.FINGERPRINT: _hex(fingerprint),
        }
        return self._child("model", outcome, attributes, **timing)

    def tool(
        self, name, outcome="completed", *, step=None, fingerprint=None, effect=None, **timing
    ):
        attributes = {
            Attribute.TOOL_NAME: name,
            Attribute.STEP: step,
            Attribute.FINGERPRINT: _hex(fingerprint),
            Attribute.EFFECT_KEY: _hex(effect),
        }
        return self._child("tool", outcome, attributes, **timing)

    def heartbeat(self, step=None):
        attributes = {**self._identity, Attribute.STEP: step}
        return self._add("heartbeat", self._attempt_start, self.now, attributes, self._attempt_id)

    def end(self, outcome="completed", *, stopped_at=None, error=None, attributes=None):
        attributes = {
            **self._identity,
            Attribute.OUTCOME: outcome,
            Attribute.STOPPED_AT: stopped_at,
            Attribute.ERROR_TYPE: error,
            **(attributes or {}),
        }
        return self._add(
            "attempt", self._attempt_start, self.now, attributes, b"", self._attempt_id
        )

    def replace(self):
        """New input arrives on the paused thread."""
        return self._add("cancellation", self.now, self.now, {}, b"")

    def health(self, dropped_spans=None, broken_hook=None):
        attributes = {Attribute.DROPPED_SPANS: dropped_spans, Attribute.BROKEN_HOOK: broken_hook}
        return self._add("health", self.now, self.now, attributes, b"")

    def take(self):
        """Return the spans made since the last call."""
        taken, self.spans = self.spans, []
        return taken

    def _child(self, kind, outcome, own, seconds=0.1, parallel=False, error=None, attributes=None):
        start, end = self.now, self.now + timedelta(seconds=seconds)
        if not parallel:
            self.now = end
        own = {**own, Attribute.OUTCOME: outcome, Attribute.ERROR_TYPE: error, **(attributes or {})}
        return self._add(kind, start, end, own, self._attempt_id)

    def _add(self, kind, start, end, attributes, parent_id, span_id=None):
        span = Span(
            trace_id=self.trace_id,
            span_id=span_id or _ids.randbytes(8),
            parent_span_id=parent_id,
            name=kind,
            start_time_unix_nano=microseconds(start) * 1000,
            end_time_unix_nano=microseconds(end) * 1000,
            attributes=key_values({Attribute.KIND: kind, **attributes}),
        )
        self.spans.append(Sent(tuple(self.resource.items()), span))
        return self


def _hex(number):
    return None if number is None else f"{number:016x}"
