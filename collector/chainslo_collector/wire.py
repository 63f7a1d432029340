"""OTLP's two encodings, read into one message type."""

import codecs
import re
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from typing import Any

import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from chainslo._judging.values import BadSpan
from chainslo_collector.errors import NO_METRICS, Undecodable
from chainslo_collector.size_checks import check_span_count

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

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
_LAZY_SPAN = type(_LAZY_REQUEST().resource_spans.add().scope_spans.add().spans.add())
_PLAIN_FIELDS = {field.json_name for field in trace_pb2.Span.DESCRIPTOR.fields}
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 20_000, 256
_WHOLE = re.compile("[0-9]{1,18}")
_from_hex = bytes.fromhex
# Half of a pair, once escaped backslashes are out of the way.
_LONE_SURROGATE = re.compile(
    rb"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..", re.IGNORECASE
)
_IDS = {
    spelling: field
    for field, camel in (
        ("trace_id", "traceId"),
        ("span_id", "spanId"),
        ("parent_span_id", "parentSpanId"),
    )
    for spelling in (field, camel)
}


def read_protobuf(body: bytes) -> LazyRequest:
    try:
        request = _LAZY_REQUEST.FromString(body)
    except DecodeError as error:
        hint = " It looks like JSON; send that as application/json." if body[:1] == b"{" else ""
        raise Undecodable(f"The body is not an OTLP trace request: {error}.{hint}") from None
    check_span_count(
        sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans)
    )
    return request


def read_json(body: bytes, rejected: Counter[str]) -> LazyRequest:
    """Read OTLP JSON, counting in `rejected` each span that cannot be read."""
    document = _load(body)
    groups = _items(document, "resourceSpans", "resource_spans")
    if not groups:
        _check_not_misdirected(document)
    request, seen = _LAZY_REQUEST(), 0
    for resource_spans in groups:
        group = request.resource_spans.add()
        scopes = _items(resource_spans, "scopeSpans", "scope_spans")
        _parse_part(resource_spans, "resource", group.resource)
        for scope_spans in scopes:
            scope = group.scope_spans.add()
            spans = _items(scope_spans, "spans")
            check_span_count(seen := seen + len(spans))
            _parse_part(scope_spans, "scope", scope.scope)
            for span in spans:
                try:
                    _add_json_span(scope.spans, span)
                except BadSpan as error:
                    rejected[str(error)] += 1
    return request


def read_logs(body: bytes, media_type: str) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    try:
        if media_type == PROTOBUF:
            request.ParseFromString(body)
            return request
        for group in _items(document := _load(body), "resourceLogs", "resource_logs"):
            for scope in _items(group, "scopeLogs", "scope_logs"):
                for record in _items(scope, "logRecords", "log_records"):
                    for key in _IDS.keys() & record:
                        record[key] = b64encode(bytes.fromhex(record[key] or "")).decode()
        _parse(document, request)
    except (DecodeError, BadSpan, TypeError, ValueError):
        raise Undecodable("The body is not an OTLP logs request.") from None
    return request


def _load(body: bytes) -> Any:
    body = body.removeprefix(codecs.BOM_UTF8)
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Undecodable("The body is UTF-16. Send JSON as UTF-8.")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        problem = str(error)
    if "surrogate" in problem and _LONE_SURROGATE.search(body):
        # JavaScript leaves one behind when it cuts a long string inside an emoji.
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(_LONE_SURROGATE.sub(b"?", body.replace(b"\\\\", b"\\u005c")))
    raise Undecodable(f"The body is not valid JSON: {problem}")


def _check_not_misdirected(document: dict[str, Any]) -> None:
    """Unknown keys are ignored, but a 200 for a document of nothing else would hide a mistake."""
    if "resourceMetrics" in document:
        raise Undecodable(NO_METRICS)
    if "resourceLogs" in document:
        raise Undecodable("These are log records, which go to /v1/logs.")
    if document and not document.keys() & {"resourceSpans", "resource_spans"}:
        raise Undecodable('Expected an object that holds "resourceSpans".')


def _items(parent: object, *keys: str) -> list[Any]:
    if not isinstance(parent, dict):
        raise Undecodable(f'Expected an object that holds "{keys[0]}".')
    items: object = next((parent[key] for key in keys if parent.get(key) is not None), [])
    if not isinstance(items, list):
        raise Undecodable(f'"{keys[0]}" must be an array.')
    return items


def _parse_part(parent: dict[str, Any], key: str, message: Any) -> None:
    try:
        _parse(parent.get(key) or {}, message)
    except BadSpan as error:
        raise Undecodable(f'"{key}" is not valid: {error}') from None


def _add_json_span(spans: Any, document: object) -> None:
    if not isinstance(document, dict):
        raise BadSpan("a span must be an object")
    with suppress(KeyError, TypeError, ValueError):
        if document.keys() <= _PLAIN_FIELDS:
            return _add_plain_span(spans, document)
    # Links are not stored, and their ids would need the same treatment.
    document.pop("links", None)
    fields: dict[str, Any] = {}
    # OTLP writes ids in hex, where protobuf's own JSON has base64.
    for key, field in _IDS.items():
        if (digits := document.pop(key, None)) is not None:
            try:
                fields[field] = bytes.fromhex(digits)
            except (TypeError, ValueError):
                raise BadSpan(f"{key} must be hexadecimal") from None
    if isinstance(document.get("attributes"), list):
        fields["attributes"] = [_json_attribute(each) for each in document.pop("attributes")]
    _spell_out(document.get("status"), "code", "STATUS_CODE_")
    _spell_out(document, "kind", "SPAN_KIND_")
    span = spans.add(**fields)
    try:
        _parse(document, span)
    except BadSpan:
        del spans[-1]
        raise
    return None


def _add_plain_span(spans: Any, document: dict[str, Any]) -> None:
    """One as OpenTelemetry's SDKs write it. Anything else raises, and takes the slow way."""
    start, end = document["startTimeUnixNano"], document["endTimeUnixNano"]
    kind, flags, status = (
        document.get("kind", 0),
        document.get("flags", 0),
        document.get("status", {}),
    )
    is_plain = (
        type(start) is type(end) is str
        and type(kind) is type(flags) is int
        and type(status) is dict
        and type(status.get("code", 0)) is int
        and type(attributes := document.get("attributes", [])) is list
    )
    if not is_plain or document.get("events") or not (start + end).isdecimal():
        raise TypeError
    span = _LAZY_SPAN(
        trace_id=_from_hex(document["traceId"]),
        span_id=_from_hex(document["spanId"]),
        parent_span_id=_from_hex(document.get("parentSpanId", "")),
        name=document.get("name"),
        kind=kind,
        flags=flags,
        start_time_unix_nano=int(start),
        end_time_unix_nano=int(end),
        status=status,
        attributes=list(map(_serialised, map(orjson.dumps, attributes))),
    )
    spans.append(span)


class _Serialised(dict[bytes, bytes]):
    """Attributes that were seen lately, by their JSON."""

    def __missing__(self, written: bytes) -> bytes:
        attribute = _json_attribute(orjson.loads(written))
        if len(written) <= _LONGEST_REMEMBERED:
            if len(self) >= _MOST_REMEMBERED:
                self.clear()
            self[written] = attribute
        return attribute


_serialised = _Serialised().__getitem__


def _spell_out(parent: object, key: str, prefix: str) -> None:
    """OTLP asks for a number, but some write "ERROR". The parser would take that as unset."""
    if isinstance(parent, dict) and isinstance(name := parent.get(key), str) and not name.isdigit():
        parent[key] = prefix + name.rpartition(".")[2].upper().removeprefix(prefix)


def _json_attribute(document: Any) -> bytes:
    """Serialise one. The plain cases bypass protobuf's JSON parser, which is slow."""
    match document:
        case {"key": str(key), "value": {"stringValue": str(text)}}:
            name, value = key.encode(), text.encode()
            if len(name) < 128 and len(value) < 126:  # Each length is then one byte.
                return b"\n%c%b\x12%c\n%c%b" % (len(name), name, len(value) + 2, len(value), value)
            attribute = common_pb2.KeyValue(key=key, value=common_pb2.AnyValue(string_value=text))
        case {"key": str(key), "value": {"intValue": int(number) | float(number)}} if (
            not -(2**63) <= number < 2**63
        ):
            # JavaScript calls any number without a fraction an integer.
            attribute = common_pb2.KeyValue(key=key, value=common_pb2.AnyValue(double_value=number))
        case {"key": str(key), "value": {"intValue": str() | int() as whole}} if _WHOLE.fullmatch(
            str(whole)
        ):
            attribute = common_pb2.KeyValue(
                key=key, value=common_pb2.AnyValue(int_value=int(whole))
            )
        case _:
            attribute = common_pb2.KeyValue()
            _parse(document, attribute)
    return attribute.SerializeToString()


def _parse(document: object, message: Any) -> None:
    if not isinstance(document, dict):
        raise BadSpan("expected an object")
    try:
        json_format.ParseDict(document, message, ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        # The parser's message quotes the value, so only the name of the field is passed on.
        text, fields = str(error), message.DESCRIPTOR.fields
        names = (name for field in fields for name in (field.json_name, field.name))
        name = next((n for n in names if text.startswith(f"Failed to parse {n} ")), "a field")
        raise BadSpan(f"{name} has a value of the wrong type or form") from None
