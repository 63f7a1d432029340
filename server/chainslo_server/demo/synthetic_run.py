"""Builds the spans that the SDK would have sent for a run, at any time in the past."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from chainslo._judging.vocabulary import SCOPE, Attribute, Kind, ResourceAttribute
from chainslo_storage.clock import microseconds, utc_now

Attributes = Mapping[str, str | int | float | None]

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_CALLS = (Kind.MODEL, Kind.TOOL)
_ids = random.Random()


class Sent(NamedTuple):
    resource: tuple[tuple[str, str], ...]
    span: Span


@lru_cache(maxsize=4096, typed=True)
def _key_value(key: str, value: Any) -> KeyValue:
    field = next(name for kind, name in _FIELDS.items() if isinstance(value, kind))
    return KeyValue(key=key, value=AnyValue(**{field: value}))


def key_values(attributes: Attributes) -> list[KeyValue]:
    return [_key_value(key, value) for key, value in attributes.items() if value is not None]


def encode(spans: Iterable[Sent], scope: str = SCOPE) -> bytes:
    by_resource = defaultdict(list)
    for resource, span in spans:
        by_resource[resource].append(span)
    request = ExportTraceServiceRequest()
    for resource, group in by_resource.items():
        added = request.resource_spans.add(resource={"attributes": key_values(dict(resource))})
        added.scope_spans.add(scope={"name": scope}, spans=group)
    return request.SerializeToString()


class SyntheticRun:
    """Each span starts at `now` and moves it on, unless `parallel` is set."""

    def __init__(
        self,
        chain: str,
        at: datetime | None = None,
        *,
        service: str = "agent",
        version: str = "",
        environment: str = "",
        labels: Mapping[str, str] | None = None,
        run_id: str | None = None,
        conversation_id: str | None = None,
        framework: str = "langgraph",
    ) -> None:
        self.now = at or utc_now() - timedelta(minutes=1)
        self.trace_id = _ids.randbytes(16)
        self.id = self.trace_id.hex()
        self.spans: list[Sent] = []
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

    def resume(self, **after: float) -> Self:
        """Begin the next attempt."""
        self.now += timedelta(**after)
        self._attempt_id, self._attempt_start = _ids.randbytes(8), self.now
        return self

    def step(
        self, path: str, outcome: str = "completed", *, retry: bool | None = None, **options: Any
    ) -> Self:
        attributes: Attributes = {Attribute.STEP: path, Attribute.RETRY: retry}
        return self._child(Kind.STEP, outcome, attributes, **options)

    def model(
        self,
        name: str = "gpt-4o-mini",
        outcome: str = "completed",
        *,
        step: str | None = None,
        provider: str = "openai",
        input_tokens: int | None = 100,
        output_tokens: int | None = 20,
        fingerprint: int | None = None,
        **options: Any,
    ) -> Self:
        attributes: Attributes = {
            Attribute.REQUEST_MODEL: name,
            Attribute.PROVIDER: provider,
            Attribute.STEP: step,
            Attribute.INPUT_TOKENS: input_tokens,
            Attribute.OUTPUT_TOKENS: output_tokens,
            Attribute.FINGERPRINT: _hex(fingerprint),
        }
        return self._child(Kind.MODEL, outcome, attributes, **options)

    def tool(
        self,
        name: str,
        outcome: str = "completed",
        *,
        step: str | None = None,
        fingerprint: int | None = None,
        effect: int | None = None,
        **options: Any,
    ) -> Self:
        attributes = {
            Attribute.TOOL_NAME: name,
            Attribute.STEP: step,
            Attribute.FINGERPRINT: _hex(fingerprint),
            Attribute.EFFECT_KEY: _hex(effect),
        }
        return self._child(Kind.TOOL, outcome, attributes, **options)

    def heartbeat(self, step: str | None = None) -> Self:
        attributes = {**self._identity, Attribute.STEP: step}
        return self._add(Kind.HEARTBEAT, self._attempt_start, attributes, self._attempt_id)

    def end(
        self,
        outcome: str = "completed",
        *,
        stopped_at: str | None = None,
        error: str | None = None,
        attributes: Attributes | None = None,
    ) -> Self:
        attributes = {
            **self._identity,
            Attribute.OUTCOME: outcome,
            Attribute.STOPPED_AT: stopped_at,
            Attribute.ERROR_TYPE: error,
            **(attributes or {}),
        }
        return self._add(Kind.ATTEMPT, self._attempt_start, attributes, span_id=self._attempt_id)

    def feedback(self, name: str, *, passed: bool, note: str | None = None) -> Self:
        attributes: Attributes = {
            Attribute.FEEDBACK_RUN: self.id,
            Attribute.FEEDBACK_NAME: name,
            Attribute.FEEDBACK_LABEL: "pass" if passed else "fail",
            Attribute.FEEDBACK_NOTE: note,
        }
        return self._add(Kind.FEEDBACK, self.now, attributes)

    def _child(
        self,
        kind: Kind,
        outcome: str,
        own: Attributes,
        seconds: float = 0.1,
        parallel: bool = False,
        since: datetime | None = None,
        error: str | None = None,
        attributes: Attributes | None = None,
    ) -> Self:
        """`since` starts the span earlier, as for a step around calls already made."""
        start = self.now
        self.now += timedelta(seconds=seconds)
        own = {**own, Attribute.OUTCOME: outcome, Attribute.ERROR_TYPE: error, **(attributes or {})}
        self._add(kind, since or start, own, self._attempt_id)
        if since:
            self._adopt_calls(since)
        if parallel:
            self.now = start
        return self

    def _adopt_calls(self, since: datetime) -> None:
        *earlier, (_, step) = self.spans
        for _, span in earlier:
            if span.start_time_unix_nano >= microseconds(since) * 1000 and span.name in _CALLS:
                span.parent_span_id = step.span_id

    def _add(
        self,
        kind: Kind,
        start: datetime,
        attributes: Attributes,
        parent_id: bytes = b"",
        span_id: bytes | None = None,
    ) -> Self:
        span = Span(
            trace_id=self.trace_id,
            span_id=span_id or _ids.randbytes(8),
            parent_span_id=parent_id,
            name=kind.value,
            start_time_unix_nano=microseconds(start) * 1000,
            end_time_unix_nano=microseconds(self.now) * 1000,
            attributes=key_values({Attribute.KIND: kind.value, **attributes}),
        )
        self.spans.append(Sent(tuple(self.resource.items()), span))
        return self


def _hex(number: int | None) -> str | None:
    return None if number is None else f"{number:016x}"
