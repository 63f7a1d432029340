"""OTLP attributes as Python values."""

from base64 import b64encode
from typing import Any

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from chainslo._judging.values import Attributes, BadSpan
from chainslo._judging.vocabulary import Attribute
from chainslo_collector import limits

CUT_MARK = "… [cut from "

_MAX_REMEMBERED = 20_000
_MAX_REMEMBERED_BYTES = 256
# A tag and a one-byte length before each of the key, the value and the value's text.
_FRAMING_BYTES = 6
_NO_HEAD = ("", -1)
# Their values seldom come twice, and remembering them would push out those that do.
_ONE_OFF_KEYS = frozenset(
    {
        "gen_ai.response.id",
        "gen_ai.tool.call.id",
        Attribute.TOOL_ARGUMENTS,
        Attribute.TOOL_RESULT,
        Attribute.FINGERPRINT,
    }
)

_heads: dict[bytes, tuple[str, int]] = {}
"""All that precedes a short string attribute's text, with its key and its whole size."""


class _Remembered(dict[bytes, tuple[str, Any]]):
    """Serialised attributes that were seen lately. Their values are shared: never change one."""

    def __missing__(self, raw: bytes) -> tuple[str, Any]:
        try:
            # Most new attributes are ids, which differ from an earlier one only in their text.
            text_at = raw[1] + _FRAMING_BYTES if len(raw) > _FRAMING_BYTES else 0
            key, size = _heads.get(raw[:text_at], _NO_HEAD)
            pair = (key, raw[text_at:].decode()) if size == len(raw) else _parse(raw)
        except (DecodeError, UnicodeDecodeError):
            raise BadSpan("an attribute is malformed, or not UTF-8") from None
        if pair[0] not in _ONE_OFF_KEYS and len(raw) <= _MAX_REMEMBERED_BYTES:
            if len(self) >= _MAX_REMEMBERED:
                self.clear()
            self[raw] = pair
        return pair


def _parse(raw: bytes) -> tuple[str, Any]:
    attribute = KeyValue.FromString(raw)
    key, text = attribute.key, attribute.value.string_value
    if not text:
        return key, plain(attribute.value)
    if len(raw) < 128:
        name, size = key.encode(), len(text.encode())
        head = bytes((0x0A, len(name), *name, 0x12, size + 2, 0x0A, size))
        if len(head) + size == len(raw) and raw.startswith(head):
            if len(_heads) >= _MAX_REMEMBERED:
                _heads.clear()
            _heads[head] = key, len(raw)
    return key, text


read_attribute = _Remembered().__getitem__
"""Takes a serialised `KeyValue`, and returns its key and its value."""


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
    return f"{text[: limits.MAX_ATTRIBUTE_CHARACTERS]}{CUT_MARK}{len(text)} characters]"
