"""OTLP attributes as Python values."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from chainslo_collector import limits
from chainslo_collector.errors import BadSpan

Attributes = dict[str, Any]

_MAX_REMEMBERED = 20_000
_MAX_REMEMBERED_BYTES = 256
_MAX_COUNT = 2**32 - 1
_KEY_TAG = 0x0A
# What precedes the text of a string value, by the size of the whole field.
_STRING_HEADS = [bytes((0x12, n - 2, 0x0A, n - 4)) if n >= 4 else None for n in range(128)]


class _Remembered(dict[bytes, tuple[str, Any]]):
    """Serialised attributes that were seen lately. Their values are shared: never change one."""

    def __missing__(self, raw: bytes) -> tuple[str, Any]:
        size = len(raw)
        try:
            # Most new attributes are ids: a short key and a short string, with one byte for each
            # length. Slicing those out takes a third of the time that parsing does.
            end = raw[1] + 2 if 6 < size < len(_STRING_HEADS) and raw[0] == _KEY_TAG else size
            if end < size and raw[end : end + 4] == _STRING_HEADS[size - end]:
                pair = raw[2:end].decode(), raw[end + 4 :].decode()
            else:
                attribute = KeyValue.FromString(raw)
                pair = attribute.key, attribute.value.string_value or plain(attribute.value)
        except (DecodeError, UnicodeDecodeError):
            raise BadSpan("an attribute is malformed, or not UTF-8") from None
        if size <= _MAX_REMEMBERED_BYTES:
            if len(self) >= _MAX_REMEMBERED:
                self.clear()
            self[raw] = pair
        return pair


_look_up = _Remembered().__getitem__


def read_attributes(serialised: Iterable[bytes]) -> Attributes:
    return dict(map(_look_up, serialised))


def plain(value: AnyValue, depth: int = 0) -> Any:
    if depth > limits.MAX_ATTRIBUTE_DEPTH:
        raise BadSpan(f"an attribute is nested over {limits.MAX_ATTRIBUTE_DEPTH} deep")
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [plain(item, depth + 1) for item in value.array_value.values]
        case "kvlist_value":
            return {item.key: plain(item.value, depth + 1) for item in value.kvlist_value.values}
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
        case scalar:
            return getattr(value, scalar)


def as_name(value: object) -> str:
    """Read a name or an id, whatever type it was sent as."""
    if type(value) is str:
        return value[: limits.MAX_NAME_CHARACTERS]
    return "" if value is None else orjson.dumps(value).decode()[: limits.MAX_NAME_CHARACTERS]


def as_count(value: Any) -> int | None:
    """Read a token count or the like. Anything else is unknown, which is not zero."""
    if type(value) is int:
        return value if 0 <= value <= _MAX_COUNT else None
    if value is None or isinstance(value, bool):
        return None
    try:
        count = int(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count <= _MAX_COUNT else None


def as_json(attributes: Attributes) -> str:
    """Serialise for storage, cutting each value that is past the limit."""
    if not attributes:
        return ""
    text = orjson.dumps(attributes).decode()
    if len(text) <= limits.MAX_ATTRIBUTE_CHARACTERS:
        return text
    return orjson.dumps({key: _cut(value) for key, value in attributes.items()}).decode()


def _cut(value: object) -> object:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if len(text) <= limits.MAX_ATTRIBUTE_CHARACTERS:
        return value
    return f"{text[: limits.MAX_ATTRIBUTE_CHARACTERS]}… [cut from {len(text)} characters]"
