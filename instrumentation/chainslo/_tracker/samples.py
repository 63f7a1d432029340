"""A stand-in for a result that would take long to read whole, such as a thousand embeddings."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

_MOST_ITEMS = 10_000
_CHARACTERS_PER_ITEM = 100
_ITEMS_IN_A_SAMPLE = 1024
_WIDEST = 32
_LONGEST_TEXT = 2048
_DEEPEST = 20
_SCALARS = frozenset({int, float, bool, type(None)})
_TEXTS = (str, bytes, bytearray)


def is_large(value: object) -> bool:
    room, pending = _MOST_ITEMS, [value]
    while pending and room >= 0:
        if isinstance(each := pending.pop(), _TEXTS):
            room -= len(each) // _CHARACTERS_PER_ITEM
        elif (inside := _contents(each)) is not None and (room := room - len(inside)) >= 0:
            items = inside.values() if isinstance(inside, dict) else inside
            pending += [item for item in items if type(item) not in _SCALARS]
    return room < 0


def to_compare(value: object) -> object:
    """Sizes, and pieces from the start to the end, so that two pages of one list differ."""
    return _sample(
        value,
        lambda text: [len(text), *(text[at : at + 64] for at in _spread(len(text) - 63, _WIDEST))],
    )


def to_show(value: object) -> object:
    """No text is split, since `redact` could miss half of a secret."""
    return _sample(value, lambda text: f"[{len(text):,} characters]")


def _contents(value: object) -> dict[Any, Any] | Sequence[Any] | None:
    if isinstance(value, dict | list | tuple):
        return value
    is_record = hasattr(type(value), "model_dump") or hasattr(type(value), "__dataclass_fields__")
    return getattr(value, "__dict__", None) if is_record else None


def _spread(length: int, most: int) -> list[int]:
    """Places at even steps, with the first and the last."""
    count = min(length, most)
    return [at * (length - 1) // max(count - 1, 1) for at in range(count)]


def _sample(
    value: object, shorten: Callable[[Any], object], room: int = _ITEMS_IN_A_SAMPLE, depth: int = 0
) -> object:
    if isinstance(value, _TEXTS):
        return shorten(value) if len(value) > _LONGEST_TEXT else value
    if (inside := _contents(value)) is None:
        return value
    if depth == _DEEPEST or not room:
        return f"[{len(inside):,} items]"
    note = f"[a sample of {len(inside):,} items]"
    places = _spread(len(inside), min(max(room, 2), _WIDEST))
    is_cut = len(places) < len(inside)
    room //= max(len(places), 1)
    if isinstance(inside, dict):
        ends = [*islice(inside, len(places) // 2), *islice(reversed(inside), len(places) // 2)]
        kept = {
            key: _sample(inside[key], shorten, room, depth + 1)
            for key in (ends if is_cut else inside)
        }
        return kept | {"chainslo": note} if is_cut else kept
    return [*[note] * is_cut, *(_sample(inside[at], shorten, room, depth + 1) for at in places)]
