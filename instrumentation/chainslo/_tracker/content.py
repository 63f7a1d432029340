"""Turns prompts, arguments and results into digests, and into text for those who opt in."""

import dataclasses
import enum
import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Final


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final[object] = _Unknown()
"""Stands for content that was not seen, since None is a valid argument or result."""


def digest(*parts: object) -> bytes | None:
    """The same for equal content in any process. None if the content cannot be read."""
    try:
        text = _CANONICAL.encode(parts)
    except Exception:
        try:  # keys that JSON cannot sort or write
            text = _CANONICAL.encode(_with_text_keys(parts))
        except Exception:
            return None
    if _WHOLE_FLOAT.search(text):  # A schema turns the 5 that was approved into 5.0.
        text = _CANONICAL.encode(json.loads(text, parse_float=_plain_number))
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, default=_readable, ensure_ascii=False)
    except Exception:
        return f"<{type(value).__name__}>"


def parsed_arguments(arguments: object) -> object:
    """Some frameworks hold them as JSON text, which may be written in many ways."""
    if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(arguments)
    return arguments


def _plain_number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(_CANONICAL.encode, value))
    if isinstance(value, bytes | bytearray):
        return hashlib.blake2b(value, digest_size=16).hexdigest()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return value.model_dump()  # type: ignore[attr-defined]
    if type(value).__module__.partition(".")[0] in _VALUE_MODULES or isinstance(value, enum.Enum):
        return str(value)
    # Any other repr may hide what differs, or run a query. Two unknowns must not look equal.
    raise TypeError(type(value).__name__)


def _readable(value: object) -> object:
    try:
        return _plain(value)
    except TypeError:
        return f"<{type(value).__name__}>"


def _with_text_keys(value: object) -> object:
    if isinstance(value, Mapping):
        return {_CANONICAL.encode(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value


_WHOLE_FLOAT = re.compile(r"\.0[,\]}]")
_VALUE_MODULES = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain)
