"""Wraps methods that users override, and generators that other libraries have wrapped."""

import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from types import AsyncGeneratorType
from typing import Any

from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard

_OURS = "_chainslo_wrapper"


def wrap_overrides(
    hooks: Hooks, name: str, wrapper_for: Callable[[Any], Any], *, lost: str
) -> None:
    """`hooks.wrap()` for each subclass's version of an abstract method, now and to come."""
    if hooks.find(name, lost=lost) is None:
        return
    base_name, _, method = name.rpartition(".")
    base = hooks.find(base_name, lost=lost)
    own_hook = vars(base).get("__init_subclass__")

    def wrap(kind: type) -> None:
        owner = next(each for each in kind.__mro__ if method in vars(each))
        original = vars(owner)[method]
        from_mixin = not issubclass(owner, base)
        if (owner is kind or from_mixin) and inspect.isfunction(original):
            wrapper = functools.wraps(original)(wrapper_for(original))
            setattr(wrapper, _OURS, (wrapper, None if from_mixin else original))
            setattr(kind, method, wrapper)

    def on_subclass(kind: type, /, **options: Any) -> None:
        inherited: Any = super(base, kind)
        (own_hook.__get__(None, kind) if own_hook else inherited.__init_subclass__)(**options)
        with guard:
            wrap(kind)

    # No list of what was wrapped: it would keep alive the classes that a program makes per run.
    def unwrap() -> None:
        if own_hook:
            base.__init_subclass__ = own_hook
        else:
            del base.__init_subclass__
        for kind in _subclasses(base):
            found = vars(kind).get(method)
            wrapper, original = getattr(found, _OURS, (False, None))
            if wrapper is found and original is None:
                delattr(kind, method)
            elif wrapper is found:
                setattr(kind, method, original)

    base.__init_subclass__ = classmethod(on_subclass)
    hooks.on_remove(unwrap)
    for kind in dict.fromkeys(_subclasses(base)):
        wrap(kind)


def _subclasses(base: type) -> Iterator[type]:
    kinds: list[type] = base.__subclasses__()
    for kind in kinds:
        yield kind
        yield from _subclasses(kind)


def as_generator(items: AsyncIterable[Any]) -> AsyncGenerator[Any, Any]:
    """Other instrumentors return proxies that do their work only under `async for`."""
    return items if type(items) is AsyncGeneratorType else _iterate(items)


async def _iterate(items: AsyncIterable[Any]) -> AsyncGenerator[Any, Any]:
    iterator = aiter(items)
    try:
        async for item in iterator:
            yield item
    finally:
        for each in (iterator,) if iterator is items else (iterator, items):
            if hasattr(each, "aclose"):
                await each.aclose()
