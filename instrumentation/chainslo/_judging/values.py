"""Reads the values of a span's attributes, whatever type they were sent as."""

import json
from typing import Any

from chainslo._judging.vocabulary import Attribute

Attributes = dict[str, Any]

LONGEST_NAME = 256
_MAX_COUNT = 2**32 - 1


class BadSpan(Exception):
    """One span is refused. The rest of its request is kept."""


def as_name(value: object) -> str:
    """Read a name or an id."""
    if type(value) is str:
        return value if len(value) <= LONGEST_NAME else value[:LONGEST_NAME]
    text = "" if value is None else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return text[:LONGEST_NAME]


def as_count(value: Any) -> int | None:
    """Read a token count or the like. Anything else is unknown, which is not zero."""
    if type(value) is int:
        return value if 0 <= value <= _MAX_COUNT else None
    if value is None or isinstance(value, bool):
        return None
    try:
        count = int(float(value))
    except (TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count <= _MAX_COUNT else None


def take_labels(attributes: Attributes) -> Attributes:
    return {
        as_name(key.removeprefix(Attribute.LABEL_PREFIX)): as_name(attributes.pop(key))
        for key in list(attributes)
        if key.startswith(Attribute.LABEL_PREFIX)
    }
