"""Wraps a function of the standard library until `uninstrument()`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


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

    ours = wrapt.FunctionWrapper(original, call)
    setattr(module, name, ours)
    return undo
