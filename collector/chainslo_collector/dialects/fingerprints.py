"""Hashes that are equal when a call repeats an earlier one, and 0 when that cannot be known."""

from hashlib import blake2b
from typing import Any

import orjson

from chainslo_collector.attributes import Attributes

# Copying a hash is quicker than making one.
_EMPTY_HASH = blake2b(digest_size=8)
_HIDDEN = "__REDACTED__"
_CONTENT_KEYS = frozenset({"content", "text", "arguments", "response", "result", "uri", "file_id"})
_ID_SUFFIXES = (".id", "_id", "signature")


def fingerprint(span: Any, name: str, given: object, *rest: object) -> int:
    """Hash a call's name, its input and the rest. The trace id is the salt."""
    if given is None or given == _HIDDEN:
        return 0
    try:
        text = orjson.dumps((name, given, rest), option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return 0  # nested too deep
    digest = _EMPTY_HASH.copy()
    digest.update(span.trace_id + text)
    return int.from_bytes(digest.digest())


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
        message if len(message) > 1 and _HIDDEN not in message.values() else None
        for _, message in sorted(messages.items())
    ]


def flattened_fingerprint(
    span: Any, name: str, attributes: Attributes, inputs: str, outputs: str
) -> int:
    given = flattened_messages(attributes, inputs)
    if not given:
        return 0
    # The first message is the system instruction, if there is one.
    return fingerprint(span, name, given[-1], given[0], flattened_messages(attributes, outputs))
