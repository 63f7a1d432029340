"""What `chain()`, `step()` and `tool()` have in common: each is a `with` block or a decorator."""

import asyncio
import functools
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from types import TracebackType
from typing import Any, Generic, NamedTuple, TypeVar, cast

from chainslo._guard import guard
from chainslo._tracker import Invocation, Scope, Stream, ambient, async_stream, inside

Handle = TypeVar("Handle")
Function = TypeVar("Function", bound=Callable[..., Any])


class Call(NamedTuple):
    """A call of a decorated function."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Entry(NamedTuple):
    scope: Scope | None
    outer: Scope | None
    owner: object


class Block(Generic[Handle]):
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def _open(self, call: Call | None) -> Scope | None:
        raise NotImplementedError

    def _handle(self, scope: Scope | None) -> Handle:
        raise NotImplementedError

    def _note_result(self, scope: Scope, result: object) -> None:
        """A decorated function returned."""

    def _start(self, call: Call | None = None) -> Scope | None:
        with guard:
            return self._open(call)
        return None

    def __enter__(self) -> Handle:
        scope = self._start()
        self._entries.append(_Entry(scope, ambient.get(), _owner()))
        if scope is not None:
            ambient.set(scope)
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
        _finish(self._leave(), error)

    async def __aenter__(self) -> Handle:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await _afinish(self._leave(), error)

    def __call__(self, function: Function) -> Function:
        if inspect.isasyncgenfunction(function):
            wrapper = self._around_async_generator(function)
        elif inspect.isgeneratorfunction(function):
            wrapper = self._around_generator(function)
        elif inspect.iscoroutinefunction(function):
            wrapper = self._around_coroutine(function)
        else:
            wrapper = self._around_function(function)
        return cast(Function, functools.wraps(function)(wrapper))

    def _around_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (scope := self._start(Call(function, args, kwargs))) is None:
                return function(*args, **kwargs)
            try:
                with inside(scope):
                    result = function(*args, **kwargs)
            except BaseException as error:
                _finish(scope, error)
                raise
            with guard:
                self._note_result(scope, result)
            _finish(scope, None)
            return result

        return wrapper

    def _around_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (scope := self._start(Call(function, args, kwargs))) is None:
                return await function(*args, **kwargs)
            try:
                with inside(scope):
                    result = await function(*args, **kwargs)
            except BaseException as error:
                await _afinish(scope, error)
                raise
            with guard:
                self._note_result(scope, result)
            await _afinish(scope, None)
            return result

        return wrapper

    def _around_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            scope = self._start(Call(function, args, kwargs))
            return (yield from generator if scope is None else _Body(scope).follow(generator))

        return wrapper

    def _around_async_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def begin(
            *args: Any, **kwargs: Any
        ) -> tuple[Stream | None, AsyncGenerator[Any, Any]]:
            generator = function(*args, **kwargs)
            scope = self._start(Call(function, args, kwargs))
            return None if scope is None else _Body(scope), generator

        return async_stream(begin)


class _Body(Stream):
    def on_leave(self) -> None:
        self.scope.end(GeneratorExit())


def _owner() -> object:
    try:
        return asyncio.current_task() or threading.get_ident()
    except RuntimeError:
        return threading.get_ident()


def _finish(scope: Scope | None, error: BaseException | None) -> None:
    if isinstance(scope, Invocation):
        scope.finish(error)
    elif scope is not None:
        with guard:
            scope.end(error)


async def _afinish(scope: Scope | None, error: BaseException | None) -> None:
    if isinstance(scope, Invocation):
        await scope.afinish(error)
    else:
        _finish(scope, error)
