"""Pydantic's errors, reworded to name the key as it stands in the file, and the fix."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from pydantic_core import ErrorDetails

from chainslo_analysis.text.near_names import closest
from chainslo_server.config.document import Document
from chainslo_server.config.mistakes import Key, Mistake, suggestion
from chainslo_server.config.model import Config
from chainslo_server.config.section import Section

_ANY = "NAME"
_MAY_HOLD_SECRETS = ("auth", "receivers", "heartbeat_url")
_FIGURE = r"[$-]?\d{1,5}(?:[-.,/:]\d{1,4}){0,2} ?(?:%|[A-Za-z]{1,2}| [a-z]{3,7})?"
_PROBLEMS = {
    "missing": "is missing. Add it.",
    "int": "is not a whole number. Write digits only.",
    "bool": "is neither true nor false. Write one of the two.",
    "date": "is not a date. Write year, month and day, as in 2026-03-01.",
    "string_pattern": "is not a header name. Use letters, digits and hyphens.",
    "string": "must be one piece of text. Put it in quotes.",
    "dict": "must hold keys. Write each as key: value, indented below it.",
    "model": "must hold keys. Write each as key: value, indented below it.",
    "too_short": "is empty. Add an entry, or remove the key.",
    "greater_than_equal": "is too small. Write {ge} or more.",
    "less_than_equal": "is too large. Write {le} or less.",
}


def explain(error: ErrorDetails, document: Document) -> Mistake:
    key, kind, given = _as_written(error["loc"], document.values), error["type"], error["input"]
    context = error.get("ctx", {})
    if kind == "extra_forbidden":
        return Mistake(key, _unknown_key(error["loc"]), document.line(key))
    # Any value may be a secret in the wrong place, so only a figure or a typo is quoted.
    quotable = bool(re.fullmatch(_FIGURE, str(given))) and not kind.startswith(("model", "dict"))
    if kind.startswith("union_tag"):
        key = (*key, "type")
        types = [place[-1] for place in _places() if len(place) == 3 and place[0] == "receivers"]
        state = "is not a kind of receiver" if "tag" in context else "is missing"
        problem = f"{state}. {suggestion(context.get('tag', ''), types)}"
    elif kind in ("enum", "literal_error"):
        choices = re.findall(r"'(\w+)'", context["expected"])
        problem = f"is not a choice here. {suggestion(str(given), choices)}"
        quotable = closest(str(given), choices, cutoff=0.85) is not None
    elif kind == "value_error":
        problem = str(context["error"])
    else:
        known = (text for prefix, text in _PROBLEMS.items() if kind.startswith(prefix))
        problem = next(known, "").format(**context) or f"is wrong. {error['msg']}."
        if kind.startswith("model") and (keys := _keys_at(error["loc"])):
            problem += f" Its keys are: {', '.join(keys)}."
    if isinstance(given, str) and quotable and _may_show(key, document):
        problem = f"({given!r}) {problem}"
    return Mistake(key, problem, document.line(key))


def _may_show(key: Key, document: Document) -> bool:
    return bool(key) and key[0] not in _MAY_HOLD_SECRETS and key not in document.expanded


def _as_written(location: Key, values: Any) -> Key:
    """Drop what Pydantic adds: a receiver's type, and the index of a value that is no list."""
    key: list[str | int] = []
    for depth, part in enumerate(location):
        if (depth == 2 and location[0] == "receivers") or part == "[key]":
            continue
        if isinstance(part, int):
            if not isinstance(values, list):
                continue
            values = values[part]
        else:
            values = values.get(part) if isinstance(values, dict) else None
        key.append(part)
    return tuple(key)


def _unknown_key(location: Key) -> str:
    word, here = str(location[-1]), _keys_at(location[:-1])
    if ":" in word or "=" in word:
        return "is not a key. Write key: value, with a space after the colon."
    if word.split(" ")[0] in here:
        return f"is not a key. Write {word.split(' ')[0]}: value, with the colon."
    if "\u00a0" in word:
        return "is not a key. Replace its non-breaking spaces with plain ones."
    if not closest(word, here, cutoff=0.8):
        homes = [place for place, keys in _places().items() if word in keys]
        near = [place for place in homes if place[:1] == location[:1]] or homes
        if near and near[0][:1] != ("receivers",):
            home = f"under {'.'.join(near[0])}" if near[0] else "to the top level"
            return f"is in the wrong place. Move it {home}."
    return f"is not a key. {suggestion(word, here)}"


def _keys_at(location: Key) -> list[str]:
    parts = [part for part in location if isinstance(part, str)]
    for place, keys in _places().items():
        if len(place) == len(parts) and all(
            step in (part, _ANY) for step, part in zip(place, parts, strict=True)
        ):
            return keys
    return []


@cache
def _places() -> dict[tuple[str, ...], list[str]]:
    """Return the keys of every block, by its path."""
    return dict(_blocks(Config, ()))


def _blocks(kind: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section):
        if "type" in kind.model_fields:
            place += get_args(kind.model_fields["type"].annotation)
        yield place, list(kind.model_fields)
        for name, field in kind.model_fields.items():
            yield from _blocks(field.annotation, (*place, name))
    else:
        for inner in get_args(kind):
            yield from _blocks(inner, (*place, _ANY) if get_origin(kind) is dict else place)
