"""Tells a route that was meant to lead somewhere from one that ends its branch on purpose.

Where a label that nothing listens to just ends the branch, `return "done"` is how a loop is left.
"""

import difflib
import enum
import inspect
import re
from collections.abc import Collection, Iterable, Iterator
from types import CodeType
from typing import Any

_MEANS_THE_END = re.compile(
    r"(abort|accept|approv|cancel|clos|complet|continu|declin|discard|ignor|pass|reject|resolv"
    r"|skip|stop|terminat)[a-z]{0,4}|done|end|exit|false|final|finish(ed)?|halt|idle|no|none|noop"
    r"|nothing|ok|quit|success|true|valid|yes|correct|fine|good|ready|safe|satisfied|sufficient"
)
_MISSPELLING = 0.8


def is_dead_end(label: object, awaited: Collection[object], routers: Iterable[object]) -> bool:
    """Whether a `label` that is none of the `awaited` ones was meant to be.

    It was if it is nearly one, or if one of them is in no router's code: then the label was
    computed, as from a model's reply, or was written in that one's place.
    """
    text = _spelling(label)
    others = {each for each in awaited if isinstance(each, str)}
    if not (text and others):
        return False
    words = re.findall("[a-z]+", text)
    if text not in map(_spelling, others) and any(map(_MEANS_THE_END.fullmatch, words)):
        return False
    is_near = difflib.get_close_matches(text, [_spelling(each) for each in others], 1, _MISSPELLING)
    # `invalid` and `not_ready` are near their opposites, and no slips of the pen.
    if is_near and not re.fullmatch(rf"(in|un|not?[_ -]?){re.escape(is_near[0])}", text):
        return True
    return not others.issubset(text for router in routers for text in _texts_in(router))


def means_the_end(label: object, awaited: Collection[str]) -> bool:
    """Whether the whole `label` is a word for the end, and no misspelling of an `awaited` one."""
    text = _spelling(label).strip("_")
    is_near = difflib.get_close_matches(
        text, [_spelling(each) for each in awaited], 1, _MISSPELLING
    )
    return bool(_MEANS_THE_END.fullmatch(text)) and not is_near


def _spelling(label: object) -> str:
    return str(getattr(label, "value", label)).strip().lower()


def _texts_in(function: Any) -> Iterator[str]:
    """The texts that its code holds, or names as constants or as members of an enum."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if inspect.isfunction(function):
        named = inspect.getclosurevars(function)
        yield from _texts_of(
            [function.__code__, *named.globals.values(), *named.nonlocals.values()]
        )


def _texts_of(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, CodeType):
            yield from _texts_of(value.co_consts)
        elif isinstance(value, enum.EnumType):
            members: Iterable[enum.Enum] = value.__members__.values()
            yield from _texts_of(member.value for member in members)
