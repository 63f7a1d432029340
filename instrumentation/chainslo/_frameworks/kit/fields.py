"""Reads what frameworks and providers hand over, be it a dict or an object."""

from collections.abc import Mapping
from typing import Any

from chainslo._judging.vocabulary import STEP_SEPARATOR

_MAX_NAME = 100


def field(item: Any, *names: str) -> Any:
    """The first of these keys or attributes that is there and not None."""
    is_mapping = type(item) is dict or isinstance(item, Mapping)
    for name in names:
        value = item.get(name) if is_mapping else getattr(item, name, None)
        if value is not None:
            return value
    return None


def class_names(thing: object, *packages: str) -> list[str]:
    """The classes from these packages that `thing` is an instance of, most specific first.

    Comparing names needs no import of a class that is private, optional or only in some releases.
    """
    return [kind.__name__ for kind in type(thing).__mro__ if kind.__module__.startswith(packages)]


def clean_name(name: object) -> str:
    """A name for a chain or a step, from free text: one short line, and no path."""
    return " ".join(str(name).split()).replace(STEP_SEPARATOR, "-")[:_MAX_NAME]
