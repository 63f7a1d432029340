"""Replaces functions and methods with wrappers, and puts them back."""

import functools
import importlib
import inspect
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from wrapt import BoundFunctionWrapper, FunctionWrapper

from chainslo._guard import guard
from chainslo._tracker import is_enabled

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
"""As wrapt calls it: with the function, its instance, and the arguments."""


class _BoundPatch(BoundFunctionWrapper):  # type: ignore[type-arg]
    """A program may copy or pickle a method, such as `crew.kickoff`. wrapt alone refuses to."""

    __copy__ = __deepcopy__ = None  # type: ignore[assignment]

    def __reduce_ex__(self, protocol: object) -> Any:
        patch = self._self_parent
        owner = patch._self_holder if self._self_instance is None else self._self_instance
        return getattr, (owner, patch._self_name)


class _Patch(FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _BoundPatch


class Patches:
    """Every place where one wrapper has been put."""

    def __init__(self, wrapper_for: Callable[[Any], Wrapper]) -> None:
        self._wrapper_for = wrapper_for
        # Weak, or it would keep alive the classes that a program makes for each run.
        self._applied: weakref.WeakValueDictionary[tuple[int, str], Any]
        self._applied = weakref.WeakValueDictionary()

    def apply(self, owner: Any, name: str) -> None:
        original = inspect.getattr_static(owner, name, None) or getattr(owner, name)
        self._put(owner, name, original, self._wrapper_for(getattr(owner, name)))

    def apply_to_subclasses(self, base: Any, name: str) -> None:
        """Wrap each subclass's own version of a method, in classes made later too."""

        def wrap(kind: type) -> None:
            owner = next((each for each in kind.__mro__ if name in vars(each)), base)
            from_mixin = not issubclass(owner, base) and owner not in base.__mro__
            is_method = isinstance(vars(owner).get(name), FunctionType | staticmethod)
            if is_method and (owner is kind or from_mixin):
                self.apply(kind, name)

        def on_subclass(original: Any, kind: type, args: Any, options: Any) -> None:
            original(*args, **options)
            with guard:
                wrap(kind)

        inherited = classmethod(lambda kind, /, **o: super(base, kind).__init_subclass__(**o))
        hook = "__init_subclass__"
        self._put(base, hook, vars(base).get(hook, inherited), on_subclass)
        for kind in _subclasses(base):
            wrap(kind)

    def _put(self, owner: Any, name: str, original: Any, wrapper: Wrapper) -> None:
        patch: Any = _Patch(original, wrapper, enabled=is_enabled)
        patch._self_holder, patch._self_name = owner, name
        patch._self_is_inherited = name not in vars(owner)
        if self._applied.setdefault((id(owner), name), patch) is patch:
            setattr(owner, name, patch)

    def remove(self) -> None:
        for key, patch in list(self._applied.items()):
            owner, name = patch._self_holder, patch._self_name
            # If another library has wrapped ours, it stays, and does nothing until `instrument()`.
            if vars(owner).get(name) is patch:
                del self._applied[key]
                if patch._self_is_inherited:
                    delattr(owner, name)
                else:
                    setattr(owner, name, patch.__wrapped__)


def locate(name: str) -> tuple[Any, str]:
    """The owner and the attribute that `package.module:Class.attribute` names."""
    module, _, path = name.partition(":")
    *owners, attribute = path.split(".")
    return functools.reduce(getattr, owners, importlib.import_module(module)), attribute


def _subclasses(base: type) -> Iterator[type]:
    kinds: list[type] = base.__subclasses__()
    for kind in kinds:
        yield kind
        yield from _subclasses(kind)
