"""Refuses a body that is too large, before it is parsed.

A parser's memory grows with the number of values, so these count values as well as bytes.
"""

import zlib

from google.protobuf.descriptor import Descriptor
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from chainslo_collector import limits
from chainslo_collector.errors import TooLarge, Undecodable

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
# Every protobuf submessage starts with such a byte, and every JSON key or value follows one.
_PROTOBUF_MARKS = bytes(byte for byte in range(256) if byte & 7 == _SIZED)
_JSON_MARKS = b"{[,:"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# Joined files are valid gzip, but each member costs a copy of all that follows it.
_MAX_GZIP_MEMBERS = 64

_Shape = dict[int, "_Shape"]
"""A message's fields that are messages themselves, by tag."""

_SHAPES: dict[str, _Shape] = {}


def _shape(message: Descriptor) -> _Shape:
    if message.full_name not in _SHAPES:
        shape = _SHAPES[message.full_name] = {}
        for field in message.fields:
            if field.message_type:
                shape[field.number << 3 | _SIZED] = _shape(field.message_type)
    return _SHAPES[message.full_name]


_REQUEST = _shape(ExportTraceServiceRequest.DESCRIPTOR)
_LOGS_REQUEST = _shape(ExportLogsServiceRequest.DESCRIPTOR)
_SPAN = _shape(Span.DESCRIPTOR)


def decompress(body: bytes, most: int) -> bytes:
    parts: list[bytes] = []
    room = most
    while body:
        if len(parts) == _MAX_GZIP_MEMBERS:
            raise Undecodable(f"The gzip body has over {_MAX_GZIP_MEMBERS} members.")
        member = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            parts.append(member.decompress(body, room + 1))
        except zlib.error as error:
            raise Undecodable(f"The body is not valid gzip: {error}") from None
        room -= len(parts[-1])
        if room < 0:
            raise too_large(f"is over {most // limits.MIB} MiB once decompressed")
        if not member.eof:
            raise Undecodable("The gzip body is cut short.")
        body = member.unused_data
    return b"".join(parts)


def is_light(body: bytes, *, json: bool) -> bool:
    if len(body) <= 2 * limits.LIGHT_VALUES:
        return True
    marks = _JSON_MARKS if json else _PROTOBUF_MARKS
    return len(body) <= limits.LIGHT_BYTES and _count(body, marks) <= limits.LIGHT_VALUES


def check_json(body: bytes) -> None:
    if _count(body, _JSON_MARKS) <= limits.MAX_VALUES_PER_REQUEST:
        return
    # Prompts are often JSON themselves, so look again, only between the strings.
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    values = in_string = 0
    for start in range(0, len(plain), limits.MIB):
        pieces = plain[start : start + limits.MIB].split(b'"')
        values += _count(b"".join(pieces[in_string::2]), _JSON_MARKS)
        in_string = (in_string + len(pieces) - 1) % 2
        if values > limits.MAX_VALUES_PER_REQUEST:
            raise _too_many_values()


def check_protobuf(body: bytes, *, is_logs: bool = False) -> None:
    try:
        _walk(body, _LOGS_REQUEST if is_logs else _REQUEST)
    except IndexError:
        raise Undecodable("The body is not an OTLP trace request: it is cut short.") from None


def check_span_count(spans: int) -> None:
    if spans > limits.MAX_SPANS_PER_REQUEST:
        raise too_large(f"holds over {limits.MAX_SPANS_PER_REQUEST:,} spans")


def too_large(how: str) -> TooLarge:
    return TooLarge(f"The request {how}. Send smaller batches.")


def _too_many_values() -> TooLarge:
    return too_large(f"holds over {limits.MAX_VALUES_PER_REQUEST:,} values")


def _count(body: bytes, marks: bytes) -> int:
    return len(body) - len(body.translate(None, marks))


def _walk(body: bytes, shape: _Shape) -> None:
    """Count the fields of each message without building any."""
    at, end = 0, len(body)
    around: list[tuple[int, _Shape]] = []
    # A plain field takes no memory, but does take time.
    spans, room = 0, 4 * limits.MAX_VALUES_PER_REQUEST
    while at < end or around:
        if at >= end:
            end, shape = around.pop()
            continue
        tag, at = _varint(body, at)
        wire_type, room = tag & 7, room - 1
        if wire_type in (_FIXED64, _FIXED32):
            at += 8 if wire_type == _FIXED64 else 4
        elif wire_type not in (_VARINT, _SIZED):
            raise Undecodable("The body is not an OTLP trace request: it has a malformed field.")
        else:
            size, at = _varint(body, at)
            if (inner := shape.get(tag)) is not None:
                room -= 3
                if inner is _SPAN:
                    check_span_count(spans := spans + 1)
                # The parser gives up at a depth of 100.
                if len(around) > 100:
                    at += size
                else:
                    around.append((end, shape))
                    end, shape = at + size, inner
            elif wire_type == _SIZED:
                at += size
        if room < 0:
            raise _too_many_values()


def _varint(body: bytes, at: int) -> tuple[int, int]:
    if body[at] < 0x80:
        return body[at], at + 1
    value = 0
    for place in range(10):
        value |= (body[at + place] & 0x7F) << 7 * place
        if body[at + place] < 0x80:
            return value, at + place + 1
    raise Undecodable("The body is not an OTLP trace request: it has a malformed number.")
