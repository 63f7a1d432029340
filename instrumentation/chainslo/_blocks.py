"""What `chain()`, `step()` and `tool()` have in common: each is a `with` block or a decorator."""

import asyncio
import functools
import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, Generic, NamedTuple, TypeVar, cast

from chainslo._guard import guard
from chainslo._tracker import FunctionCall, Observer, Scope, ambient
from chainslo._tracker.wrappers import wrapper_kind_of

__all__ = ["Block", "Function", "FunctionCall", "Handle"]

Handle = TypeVar("Handle")
Function = TypeVar("Function", bound=Callable[..., Any])


class _Entry(NamedTuple):
    scope: Scope | None
    outer: Scope | None
    owner: object


class Block(Generic[Handle]):
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def _open(self, call: FunctionCall | None) -> Scope | None:
        raise NotImplementedError

    def _handle(self, scope: Scope | None) -> Handle:
        raise NotImplementedError

    def _note_result(self, scope: Scope, result: object) -> None:
        """A decorated function returned."""

    def _start(self, call: FunctionCall | None = None) -> Scope | None:
        with guard:
            return self._open(call)
        return None

    def __enter__(self) -> Handle:
        scope = self._start()
        self._entries.append(_Entry(scope, ambient.get(), _owner()))
        if scope is not None:
            ambient.set(scope)
            if Observer.before_call is not None:
                try:
                    Observer.before_call(scope, FunctionCall(None, None, (), {}))
                except Exception as error:
                    self.__exit__(type(error), error, error.__traceback__)
                    raise
        return self._handle(scope)

    def _leave(self) -> Scope | None:
        # One block may be kept and entered from many threads or tasks at once.
        entries, owner = list(self._entries), _owner()
        entry = next((e for e in reversed(entries) if e.owner == owner), entries[-1])
        self._entries.remove(entry)
        # A generator that is closed late must not disturb whatever its closer is in.
        now = ambient.get()
        if entry.scope is not None and now is not None and entry.scope in now.lineage():
            ambient.set(entry.outer)
        return entry.scope

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if (scope := self._leave()) is not None:
            scope.finish(error)

    async def __aenter__(self) -> Handle:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if (scope := self._leave()) is not None:
            await scope.afinish(error)

    def __call__(self, function: Function) -> Function:
        def to_call(*args: Any, **kwargs: Any) -> FunctionCall:
            return FunctionCall(function, None, args, kwargs)

        def begin(call: FunctionCall) -> Observer | None:
            return None if (scope := self._start(call)) is None else _Decorated(scope, self)

        kind = wrapper_kind_of(function)
        return cast(Function, functools.wraps(function)(kind(begin, to_call)))


class _Decorated(Observer):
    def __init__(self, scope: Scope, block: Block[Any]) -> None:
        super().__init__(scope)
        self._block, self._is_stream = block, False

    def on_item(self, item: Any) -> None:
        self._is_stream = True

    def on_return(self, result: Any) -> None:
        if not self._is_stream:
            self._block._note_result(self.scope, result)
        self.scope.end()

    def on_leave(self) -> None:
        self.scope.end(GeneratorExit())


def _owner() -> object:
    try:
        return asyncio.current_task() or threading.get_ident()
    except RuntimeError:
        return threading.get_ident()
