"""OTLP's two encodings, and gzip, read into one message type."""

import zlib
from base64 import b64encode
from collections import Counter
from typing import Any

import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from chainslo_collector import limits
from chainslo_collector.errors import BadSpan, TooLarge, Undecodable

LazyRequest = Any
"""An `ExportTraceServiceRequest` whose spans' attributes are still bytes."""


def _lazy_request_type() -> Any:
    """Most attributes repeat, and looking bytes up is far cheaper than reading a message."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2, trace_service_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for field in message.field:
                if (message.name, field.name) == ("Span", "attributes"):
                    field.type = descriptor_pb2.FieldDescriptorProto.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)
    name = trace_service_pb2.ExportTraceServiceRequest.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


_LAZY_REQUEST = _lazy_request_type()


def gunzip(body: bytes) -> bytes:
    parts, room = [], limits.MAX_DECOMPRESSED_BYTES
    while body:
        member = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            parts.append(member.decompress(body, room + 1))
        except zlib.error as error:
            raise Undecodable(f"The body is not valid gzip: {error}") from None
        room -= len(parts[-1])
        if room < 0:
            raise TooLarge(
                f"The body is over {limits.MAX_DECOMPRESSED_BYTES // 2**20} MiB once decompressed."
            )
        if not member.eof:
            raise Undecodable("The gzip body is cut short.")
        body = member.unused_data
    return b"".join(parts)


def read_protobuf(body: bytes) -> LazyRequest:
    try:
        return _LAZY_REQUEST.FromString(body)
    except DecodeError as error:
        hint = " It looks like JSON; send that as application/json." if body[:1] == b"{" else ""
        raise Undecodable(f"The body is not an OTLP trace request: {error}.{hint}") from None


def read_json(body: bytes, rejected: Counter[str]) -> LazyRequest:
    """Read OTLP JSON, counting in `rejected` each span that cannot be read."""
    try:
        document = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise Undecodable(f"The body is not valid JSON: {error}") from None
    request = trace_service_pb2.ExportTraceServiceRequest()
    for resource_spans in _items(document, "resourceSpans", "resource_spans"):
        group = request.resource_spans.add()
        scopes = _items(resource_spans, "scopeSpans", "scope_spans")
        _parse_part(resource_spans, "resource", group.resource)
        for scope_spans in scopes:
            scope = group.scope_spans.add()
            spans = _items(scope_spans, "spans")
            _parse_part(scope_spans, "scope", scope.scope)
            for span in spans:
                try:
                    scope.spans.append(_json_span(span))
                except BadSpan as error:
                    rejected[str(error)] += 1
    return read_protobuf(request.SerializeToString())


def _items(parent: object, *keys: str) -> list[Any]:
    if not isinstance(parent, dict):
        raise Undecodable(f'Expected an object that holds "{keys[0]}".')
    items = next((parent[key] for key in keys if parent.get(key) is not None), [])
    if not isinstance(items, list):
        raise Undecodable(f'"{keys[0]}" must be an array.')
    return items


def _parse_part(parent: dict[str, Any], key: str, message: Any) -> None:
    try:
        _parse(parent.get(key) or {}, message)
    except BadSpan as error:
        raise Undecodable(f'"{key}" is not valid: {error}') from None


def _json_span(span: object) -> trace_pb2.Span:
    if not isinstance(span, dict):
        raise BadSpan("a span must be an object")
    # Links are not stored, and their ids would need the same treatment.
    span.pop("links", None)
    # OTLP writes ids in hex, where protobuf's own JSON has base64.
    for key in ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"):
        if span.get(key) is not None:
            try:
                span[key] = b64encode(bytes.fromhex(span[key])).decode()
            except (TypeError, ValueError):
                raise BadSpan(f"{key} must be hexadecimal") from None
    parsed = trace_pb2.Span()
    _parse(span, parsed)
    return parsed


def _parse(document: object, message: Any) -> None:
    if not isinstance(document, dict):
        raise BadSpan("expected an object")
    try:
        json_format.ParseDict(document, message, ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        raise BadSpan(str(error)[:200]) from None
