"""Hashes that are equal when a call repeats an earlier one, and 0 when that cannot be known."""

from hashlib import blake2b
from typing import Any
from zlib import crc32

import orjson

from chainslo._judging.values import Attributes

HIDDEN = ("__REDACTED__", "[REDACTED]")
"""What producers send in place of content that they were told to leave out."""

# Copying a hash is quicker than making one.
_EMPTY_HASH = blake2b(digest_size=8)
_CONTENT_KEYS = frozenset({"content", "text", "arguments", "response", "result", "uri", "file_id"})
_ID_SUFFIXES = (".id", "_id", "signature")


def fingerprint(span: Any, name: str, given: object, *rest: object) -> int:
    """Hash a model call's name, its input and the rest. The trace id is the salt."""
    if given is None or given in HIDDEN:
        return 0
    try:
        text = orjson.dumps((name, given, rest), option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return 0  # nested too deep
    digest = _EMPTY_HASH.copy()
    digest.update(span.trace_id + text)
    return int.from_bytes(digest.digest())


def tool_fingerprint(span: Any, name: str, given: Any, result: Any) -> int:
    """The high 32 bits are of the name and the input alone. The trace id is the salt."""
    if given is None or given in HIDDEN:
        return 0
    if type(given) is not str or "tool_call_id" in given or '"state"' in given:
        given = _sorted_json(_without_injected(given))
    if type(result) is not str:
        result = _sorted_json(result)
    if given is None or result is None:
        return 0
    of_input = crc32(f"{name}\0{given}".encode(), crc32(span.trace_id))
    return of_input << 32 | crc32(result.encode(), of_input)


def _without_injected(given: object) -> object:
    """A hand-off is passed its call's id and the whole conversation, which never repeat."""
    arguments = parsed(given)
    if not isinstance(arguments, dict):
        return given
    return {
        key: value
        for key, value in arguments.items()
        if key != "tool_call_id" and not (key == "state" and parsed(value, "messages"))
    }


def _sorted_json(value: object) -> str | None:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:
        return None  # nested too deep


def parsed(value: Any, *path: str | int) -> Any:
    """Read a value that may be JSON text, and follow `path` into it. None if either fails."""
    try:
        if isinstance(value, str):
            value = orjson.loads(value)
        for key in path:
            value = value[key]
    except (orjson.JSONDecodeError, LookupError, TypeError):
        return None
    return value


def first(values: object) -> object:
    """Read a list that may be JSON text, or be sent as its one value."""
    return values if isinstance(values, str) and values[:1] != "[" else parsed(values, 0)


def newest_parts(messages: object) -> list[Any] | None:
    """Return the parts of the last GenAI message, without call ids."""
    parts = parsed(messages, -1, "parts")
    if not isinstance(parts, list):
        return None
    bare = [
        {key: value for key, value in part.items() if key == "type" or key in _CONTENT_KEYS}
        | {"name": part.get("name")}
        for part in parts
        if isinstance(part, dict)
    ]
    # With content off, some producers still send each message's outline. Those all look alike.
    return bare if any(not _CONTENT_KEYS.isdisjoint(part) for part in bare) else None


def flattened_messages(attributes: Attributes, prefix: str) -> list[Attributes | None]:
    """Gather `PREFIX0.role` and the like into messages without call ids; None for a hidden one."""
    messages: dict[str, Attributes] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and not key.endswith(_ID_SUFFIXES):
            index, _, field = key[len(prefix) :].partition(".")
            messages.setdefault(index.zfill(9), {})[field] = value
    return [
        message if len(message) > 1 and not any(v in HIDDEN for v in message.values()) else None
        for _, message in sorted(messages.items())
    ]


def flattened_fingerprint(
    span: Any, name: str, attributes: Attributes, inputs: str, outputs: list[Attributes | None]
) -> int:
    given = flattened_messages(attributes, inputs)
    if not given:
        return 0
    # The first message is the system instruction, if there is one.
    return fingerprint(span, name, given[-1], given[0], outputs)
