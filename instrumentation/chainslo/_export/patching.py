"""Wraps a built-in function until `uninstrument()`."""

import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


class _Builtin(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Like the built-in function that it wraps, it can be pickled, and never becomes a method."""

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        return pkgutil.resolve_name, (f"{self.__wrapped__.__module__}:{self.__wrapped__.__name__}",)

    def __deepcopy__(self, memo: object) -> Any:
        return self


def wrap(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> Callable[[], None]:
    """Send calls to `wrapper(original, *args, **kwargs)`, and return what undoes that."""
    original, is_on = getattr(module, name), True

    def call(wrapped: Any, instance: object, args: Any, kwargs: Any) -> Any:
        return wrapper(wrapped, *args, **kwargs) if is_on else wrapped(*args, **kwargs)

    def undo() -> None:
        nonlocal is_on
        is_on = False
        # If another library has wrapped ours since, ours stays and passes calls through.
        if getattr(module, name) is ours:
            setattr(module, name, original)

    ours = _Builtin(original, call)
    setattr(module, name, ours)
    return undo
