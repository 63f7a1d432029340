"""Runs a generator inside a scope, without the scope leaking to whoever reads it."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import nullcontext
from typing import Any, ParamSpec, TypeVar

from chainslo._guard import guard
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker.context import ambient
from chainslo._tracker.invocation import Invocation
from chainslo._tracker.scope import Scope

P = ParamSpec("P")
T = TypeVar("T")


class Stream:
    """What a generator's progress means for its scope. Adapters override these; all are guarded."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._inner: Scope | None = scope

    def on_item(self, item: Any) -> None:
        """An item is about to go to the reader."""

    def on_end(self, error: BaseException | None) -> None:
        """The generator is exhausted, or raised."""
        self.scope.end(error)

    def on_leave(self) -> None:
        """The reader has left. Called once, before the generator is closed. Must end the scope."""
        self.scope.end(outcome=Outcome.CANCELLED)

    def __enter__(self) -> None:
        self.scope.attempt.suspended_streams.pop(self.scope, None)
        self._outer = ambient.get()
        ambient.set(self._inner)

    def __exit__(self, *exception: object) -> None:
        # The generator may be in the middle of a `with chainslo.step()` of its own.
        self._inner = ambient.get()
        ambient.set(self._outer)

    def _suspend(self, item: object) -> None:
        with guard:
            self.on_item(item)
        if self.scope.verdict is None:
            self.scope.attempt.suspended_streams[self.scope] = self._leave

    def _leave(self) -> None:
        if self.scope.attempt.suspended_streams.pop(self.scope, None) is not None:
            with guard:
                self.on_leave()

    def _end(self, error: BaseException | None) -> None:
        if self.scope.verdict is None:
            with guard:
                self.on_end(error)
        with guard:
            self.scope.end(error)

    def follow(self, generator: Generator[T, Any, Any]) -> Generator[T, Any, Any]:
        """Use as `return (yield from stream.follow(generator))`."""
        resume: Any = generator.send
        value: Any = None
        try:
            while True:
                try:
                    with self:
                        item = resume(value)
                except StopIteration as stop:
                    result = stop.value
                    break
                self._suspend(item)
                try:
                    resume, value = generator.send, (yield item)
                except GeneratorExit:
                    self._leave()
                    with self:
                        generator.close()
                    raise
                except BaseException as thrown:
                    resume, value = generator.throw, thrown
        except BaseException as error:
            self._end(error)
            if isinstance(self.scope, Invocation):
                self.scope.finish(error)
            raise
        self._end(None)
        if isinstance(self.scope, Invocation):
            self.scope.finish()
        return result

    async def _afinish(self, error: BaseException | None) -> None:
        self._end(error)
        if isinstance(self.scope, Invocation):
            await self.scope.afinish(error)


def async_stream(
    begin: Callable[P, Awaitable[tuple[Stream | None, AsyncGenerator[T, Any]]]],
) -> Callable[P, AsyncGenerator[T, Any]]:
    """Make an async generator function from `begin`, which is awaited at the first read.

    `begin` returns a stream (None to pass through) and the generator, not yet started. Async
    generators have no `yield from`, and each layer more is one more that asyncio closes late.
    """

    async def follow(*args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T, Any]:
        stream, generator = await begin(*args, **kwargs)
        inside = nullcontext() if stream is None else stream
        step = _first_step(generator)
        try:
            while True:
                try:
                    with inside:
                        item = await step
                except StopAsyncIteration:
                    break
                if stream is not None:
                    stream._suspend(item)
                try:
                    step = generator.asend((yield item))
                except (GeneratorExit, asyncio.CancelledError):
                    # A loop that shuts down cancels the task that was to close this generator.
                    if stream is not None:
                        stream._leave()
                    with inside:
                        await generator.aclose()
                    raise
                except BaseException as thrown:
                    step = generator.athrow(thrown)
        except BaseException as error:
            if stream is not None:
                await stream._afinish(error)
            raise
        if stream is not None:
            await stream._afinish(None)

    return follow


def _first_step(generator: AsyncGenerator[T, Any]) -> Awaitable[T]:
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
