"""Runs a call under an observer. There is one wrapper for each kind of Python function.

Each is made from two functions. `to_call` turns the wrapper's arguments into a `FunctionCall`.
`begin` is given that, and returns its observer, or None to leave the call alone. As with the
function itself, nothing happens until a coroutine is awaited or a stream is read.
"""

import asyncio
import functools
import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine, Generator
from contextlib import nullcontext, suppress
from types import AsyncGeneratorType
from typing import Any

from chainslo._guard import guard
from chainslo._tracker.observer import FunctionCall, Observer

Begin = Callable[[FunctionCall], Observer | None]
ToCall = Callable[..., FunctionCall]
WrapperKind = Callable[[Begin, ToCall], Callable[..., Any]]


def wrapper_kind_of(function: object) -> WrapperKind:
    if inspect.isasyncgenfunction(function):
        return async_stream
    if inspect.isgeneratorfunction(function):
        return sync_stream
    return async_call if inspect.iscoroutinefunction(function) else sync_call


def sync_call(begin: Begin, to_call: ToCall) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (observer := begin(call := to_call(*args, **kwargs))) is None:
            return _make(call)
        try:
            run_now(_start(observer, is_async=False))
            with observer:
                result = observer.make(call)
        except BaseException as error:
            observer.finish(error)
            raise
        observer.finish(None, result)
        return result

    return wrapper


def async_call(begin: Begin, to_call: ToCall) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (observer := begin(call := to_call(*args, **kwargs))) is None:
            return await _make(call)
        try:
            await _start(observer, is_async=True)
            with observer:
                result = await observer.make(call)
        except BaseException as error:
            await observer.afinish(error)
            raise
        await observer.afinish(None, result)
        return result

    return wrapper


def sync_stream(begin: Begin, to_call: ToCall) -> Callable[..., Any]:
    """The scope is current while the generator runs, and never while its reader does."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        observer = begin(call := to_call(*args, **kwargs))
        generator = _items_of(call)
        if observer is None:
            return (yield from generator)
        resume: Any = generator.send
        value: Any = None
        try:
            run_now(_start(observer, is_async=False))
            observer.begin_work(call)
            while True:
                try:
                    with observer:
                        item = resume(value)
                except StopIteration as stop:
                    result = stop.value
                    break
                observer.suspend(item)
                try:
                    resume, value = generator.send, (yield item)
                except GeneratorExit:
                    observer.leave()
                    with observer:
                        generator.close()
                    raise
                except BaseException as thrown:
                    resume, value = generator.throw, thrown
        except BaseException as error:
            observer.finish(error)
            raise
        observer.finish(None, result)
        return result

    return wrapper


def async_stream(begin: Begin, to_call: ToCall) -> Callable[..., Any]:
    """Like `sync_stream`. It is one generator, since asyncio closes each extra layer later."""

    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        observer = begin(call := to_call(*args, **kwargs))
        inside = observer or nullcontext()
        try:
            if observer is not None:
                await _start(observer, is_async=True)
            with inside:
                items = observer.make(call) if observer else _make(call)
            generator = items if type(items) is AsyncGeneratorType else _async_items_of(items)
            step = _first_step(generator)
            while True:
                try:
                    with inside:
                        item = await step
                except StopAsyncIteration:
                    break
                if observer is not None:
                    observer.suspend(item)
                try:
                    step = generator.asend((yield item))
                except (GeneratorExit, asyncio.CancelledError):
                    # A loop that shuts down cancels the task that was to close this generator.
                    if observer is not None:
                        observer.leave()
                    with inside:
                        await generator.aclose()
                    raise
                except BaseException as thrown:
                    step = generator.athrow(thrown)
        except BaseException as error:
            if observer is not None:
                await observer.afinish(error)
            raise
        if observer is not None:
            await observer.afinish(None)

    return wrapper


def async_block(begin: Begin, to_call: ToCall, *, holds_body: bool = True) -> Callable[..., Any]:
    """For an async context manager. Its result is what `async with` gave."""

    def wrapper(*args: Any, **kwargs: Any) -> _AsyncBlock:
        return _AsyncBlock(begin, to_call(*args, **kwargs), holds_body)

    return wrapper


async_opening = functools.partial(async_block, holds_body=False)
"""The same, but the scope is not current in the body of the `async with`."""


class _AsyncBlock:
    def __init__(self, begin: Begin, call: FunctionCall, holds_body: bool) -> None:
        self._begin, self._call, self._holds_body = begin, call, holds_body
        self._manager = _make(call)

    async def __aenter__(self) -> Any:
        self._observer = observer = self._begin(self._call)
        if observer is None:
            return await self._manager.__aenter__()
        try:
            with observer:
                observer.begin_work(self._call)
                self._value = await self._manager.__aenter__()
        except BaseException as error:
            await observer.afinish(error)
            raise
        with guard:
            observer.on_item(self._value)
        if self._holds_body:
            observer.__enter__()
        return self._value

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        if (observer := self._observer) is None:
            return await self._manager.__aexit__(kind, error, traceback)
        if self._holds_body:
            observer.__exit__()
        try:
            with observer:
                is_handled = await self._manager.__aexit__(kind, error, traceback)
        except BaseException as raised:
            await observer.afinish(raised)
            raise
        await observer.afinish(None if is_handled else error, self._value)
        return is_handled


def run_now(coroutine: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine that waits for nothing, so that sync and async callers can share its code."""
    with suppress(StopIteration):
        coroutine.send(None)
        coroutine.close()
        with guard:
            raise RuntimeError(f"{coroutine} waited during a sync call")


async def _start(observer: Observer, *, is_async: bool) -> None:
    with guard:
        await observer.on_start(is_async=is_async)


def _make(call: FunctionCall) -> Any:
    return call.function(*call.args, **call.kwargs)


def _items_of(call: FunctionCall) -> Generator[Any, Any, Any]:
    return (yield from _make(call))


async def _async_items_of(items: AsyncIterable[Any]) -> AsyncGenerator[Any, Any]:
    """Other instrumentors return proxies that do their work only under `async for`."""
    iterator = aiter(items)
    try:
        async for item in iterator:
            yield item
    finally:
        for each in (iterator,) if iterator is items else (iterator, items):
            if hasattr(each, "aclose"):
                await each.aclose()


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator that only we will close.

    A loop that shuts down closes every generator it knows of at once, and logs an error when two
    closings of this one, its own and ours, collide. It learns of them through these hooks.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
