"""Encodes spans as OTLP protobuf requests."""

import hashlib
import socket
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from chainslo._export.long_content import fitted
from chainslo._export.redaction import Redactor
from chainslo._export.span import Span, Value
from chainslo._export.spool import Batch
from chainslo._guard import guard
from chainslo._judging.vocabulary import SCOPE, Attribute, Kind, Outcome, ResourceAttribute
from chainslo._settings import Settings

# Under the default body limit of common proxies, even before compression.
BATCH_BYTES = 700_000
# Under the server's limit for one attribute value.
_CONTENT_BYTES = 60_000
_NAME_BYTES = 1_000
_MAX_INT = 2**63 - 1


class Encoder:
    def __init__(self, settings: Settings) -> None:
        self._redactor = None if settings.redact is None else Redactor(settings.redact, settings)
        self._empty = trace_service_pb2.ExportTraceServiceRequest()
        resource_spans = self._empty.resource_spans.add()
        resource = {
            ResourceAttribute.HOST: socket.gethostname(),
            **settings.resource,
            ResourceAttribute.SERVICE: settings.service,
            ResourceAttribute.VERSION: settings.version,
            ResourceAttribute.ENVIRONMENT: settings.environment,
        }
        for key, value in resource.items():
            if value:
                _set(resource_spans.resource.attributes.add(key=_clean(key)).value, value)
        scope = resource_spans.scope_spans.add().scope
        scope.name, scope.version = SCOPE, _version()

    def batches(self, spans: Iterable[Span]) -> Iterator[Batch]:
        request, size, count = self._request(), 0, 0
        for span in spans:
            encoded = request.resource_spans[0].scope_spans[0].spans
            with guard:
                message = self._encode(self._redactor.redacted(span) if self._redactor else span)
                encoded.append(message)
                size += message.ByteSize()
                count += 1
            if size >= BATCH_BYTES:
                yield Batch.new(request.SerializeToString(), count)
                request, size, count = self._request(), 0, 0
        if size:
            yield Batch.new(request.SerializeToString(), count)

    def report(self, health: Span, dropped: int) -> Batch:
        request = self._request()
        request.resource_spans[0].scope_spans[0].spans.append(self._encode(health))
        return Batch.new(request.SerializeToString(), dropped, is_report=True)

    def _request(self) -> trace_service_pb2.ExportTraceServiceRequest:
        request = trace_service_pb2.ExportTraceServiceRequest()
        request.CopyFrom(self._empty)
        return request

    def _encode(self, span: Span) -> trace_pb2.Span:
        trace_id = span.trace_id.to_bytes(16)
        is_model = span.attributes[Attribute.KIND] == Kind.MODEL
        message = trace_pb2.Span(
            trace_id=trace_id,
            span_id=span.span_id.to_bytes(8),
            parent_span_id=span.parent_id.to_bytes(8) if span.parent_id else b"",
            name=_clean(span.name),
            kind=trace_pb2.Span.SPAN_KIND_CLIENT if is_model else trace_pb2.Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=span.start,
            end_time_unix_nano=max(span.start, span.end),
        )
        add = message.attributes.add
        for key, value in span.attributes.items():
            _set(add(key=_clean(key)).value, value)
        for key, text in (span.content or {}).items():
            add(key=key).value.string_value = _clean(fitted(text, _CONTENT_BYTES), _CONTENT_BYTES)
        for key, parts in (span.digests or {}).items():
            salted = (hashlib.blake2b(p, key=trace_id, digest_size=8 // len(parts)) for p in parts)
            add(key=key).value.string_value = "".join([each.hexdigest() for each in salted])
        if span.link is not None:
            message.links.add(trace_id=span.link[0].to_bytes(16), span_id=span.link[1].to_bytes(8))
        if span.attributes.get(Attribute.OUTCOME) in (Outcome.FAILED, Outcome.LIMITED):
            message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
        return message


def attributes_of(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    """Read back what the encoder wrote."""
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    field = value.WhichOneof("value")
    if field in (None, "array_value"):
        return tuple(map(_value, value.array_value.values))
    return getattr(value, str(field))


def _set(target: AnyValue, value: Value) -> None:
    if isinstance(value, str):
        target.string_value = _clean(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = max(-_MAX_INT, min(value, _MAX_INT))
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, list):
        for item in value:
            _set(target.array_value.values.add(), item)
    else:
        _set(target, str(value))


def _clean(text: str, limit: int = _NAME_BYTES) -> str:
    """Protobuf refuses lone surrogates, which file names and model output can hold."""
    if text.isascii():
        return text[:limit]
    return text[:limit].encode(errors="replace")[:limit].decode(errors="ignore")


def _version() -> str:
    try:
        return metadata.version("chainslo")
    except metadata.PackageNotFoundError:
        return ""
