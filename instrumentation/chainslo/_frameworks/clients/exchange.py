"""Follows one call of any provider's client, from its request to the end of its stream."""

import inspect
import weakref
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from chainslo._frameworks.clients.readers import ClientRequest, ResponseReader
from chainslo._frameworks.kit.adapter import Adapter
from chainslo._frameworks.kit.models import ModelObserver, is_same_model
from chainslo._guard import guard, guarded
from chainslo._judging.vocabulary import SILENT_OPERATIONS
from chainslo._tracker import FunctionCall, Scope, current_or_late

under_way: ContextVar["Exchange | None"] = ContextVar("chainslo_exchange", default=None)
"""Set while a request is being made. A client that this one calls makes the same request."""


class Exchange:
    """Within a framework's call of the same model, it opens none, and only tells that the usage."""

    response: Callable[[], Any] | None = None
    """A weak reference to the HTTP response, where that is what is read."""
    _is_over = _is_reading = False

    def __init__(self, parent: Scope, request: ClientRequest, reader: ResponseReader) -> None:
        self.reader = reader
        self._own: ModelObserver | None = None
        outer = parent.model_call.observer if parent.model_call else None
        if isinstance(outer, ModelObserver) and _is_same_call(outer, request):
            if outer.witness is None or outer.witness.usage() is None:
                outer.witness = reader
                outer.learn_provider(request.provider)
                if request.base_url:
                    outer.read_host(request.base_url)
                parent.attempt.captured_calls.append(outer)
                return
            parent = parent.as_parent  # a further request, which is billed too
        self._own = own = ModelObserver(
            parent,
            request.model,
            request.provider,
            request.prompt,
            system=request.system,
            operation=request.operation,
            max_tokens=request.max_tokens,
            tools=request.tools,
            base_url=request.base_url,
        )
        own.witness, own.scope.ends_itself = reader, True
        parent.attempt.captured_calls.append(own)

    def begin_work(self, call: FunctionCall) -> None:
        if self._own is not None:
            self._own.begin_work(call)

    @guarded
    def read_event(self, event: Any) -> None:
        self.reader.read_event(event)

    @guarded
    def answered(self, *, is_stream: bool = False) -> None:
        if (own := self._end()) is None:
            return
        reader = self.reader
        if reader.failure is not None:
            own.fail(reader.failure)
            return
        own.answer(
            reader.final_replies(),
            [reader.finish_reason] if reader.finish_reason else [],
            blocked=reader.blocked,
            replayed=reader.is_replayed,
            broke_off=is_stream and reader.must_finish and not reader.finish_reason,
        )

    @guarded
    def failed(self, error: BaseException) -> None:
        if (own := self._end()) is not None:
            own.on_error(error)

    @guarded
    def left(self) -> None:
        """The caller has closed the stream, or dropped it."""
        if not self._is_reading:
            self._stop_reading()
            self._end()

    def _stop_reading(self) -> None:
        if self.reader.finish_reason or self.reader.failure:
            self.answered()
        elif self._own is not None and not self._is_over:
            # A caller who reads on after all gets this span replaced by the whole call's.
            self._own.scope.is_provisional = True
            self._own.scope.attempt.suspended_streams.pop(self._own, None)
            self._own.on_leave()

    def _end(self) -> ModelObserver | None:
        was_over, self._is_over = self._is_over, True
        if was_over or self._own is None:
            return None
        self._own.scope.attempt.suspended_streams.pop(self._own, None)
        return self._own

    def ends_with(self, stream: object) -> None:
        weakref.finalize(stream, self.left).atexit = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around the fetching of each piece of a stream."""
        self._is_reading = True
        try:
            yield
        except (StopIteration, StopAsyncIteration):
            self.answered(is_stream=True)
            raise
        except BaseException as error:
            self.failed(error)
            raise
        finally:
            self._is_reading = False
        if self.reader.is_whole or self.reader.failure:
            self.answered(is_stream=True)
        elif (own := self._own) is not None and own.scope.conclusion is None:
            # A loop that breaks out closes nothing, so the end of the scope around it must tell.
            own.scope.attempt.suspended_streams[own] = self._stop_reading

    def follow(self, pieces: Iterator[Any], read: Callable[[Any], object]) -> Iterator[Any]:
        try:
            while True:
                with self.reading():
                    read(piece := next(pieces))
                yield piece
        except StopIteration:
            return
        except GeneratorExit:
            self.left()
            if isinstance(pieces, Generator):
                pieces.close()
            raise

    async def afollow(
        self, pieces: AsyncIterator[Any], read: Callable[[Any], object]
    ) -> AsyncIterator[Any]:
        try:
            while True:
                with self.reading():
                    read(piece := await anext(pieces))
                yield piece
        except StopAsyncIteration:
            return
        except GeneratorExit:
            self.left()
            raise


def _is_same_call(outer: ModelObserver, request: ClientRequest) -> bool:
    is_reply = request.operation not in SILENT_OPERATIONS
    return is_reply and is_same_model(outer.scope.name, request.model)


Describe = Callable[[FunctionCall], tuple[ClientRequest, ResponseReader] | None]
Take = Callable[[Exchange, Any], Any]


def begin(call: FunctionCall, describe: Describe) -> Exchange | None:
    if under_way.get() is not None or (parent := current_or_late()) is None:
        return None
    described = describe(call)
    return described and Exchange(parent, *described)


def client_wrapper(adapter: Adapter, describe: Describe, take: Take, *, is_async: bool) -> Any:
    """Return a hook for `Adapter.replace`.

    Args:
        describe: Returns None for a request that is no model call.
        take: Is given the result, and must end the exchange or follow its stream. If it returns
            anything, the caller gets that in the result's place.
    """

    def taken(exchange: Exchange, result: Any) -> Any:
        with guard:
            followed = take(exchange, result)
            return result if followed is None else followed
        exchange.answered()  # It could not be read, so it is unpriced.
        return result

    def plain(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        call = FunctionCall(function, instance, args, kwargs)
        exchange = adapter.run(begin, call, describe)
        if exchange is None:
            return function(*args, **kwargs)
        outer = under_way.set(exchange)
        try:
            exchange.begin_work(call)
            result = function(*args, **kwargs)
        except BaseException as error:
            exchange.failed(error)
            raise
        finally:
            under_way.reset(outer)
        return taken(exchange, result)

    async def awaited(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        call = FunctionCall(function, instance, args, kwargs)
        exchange = adapter.run(begin, call, describe)
        if exchange is None:
            return await function(*args, **kwargs)
        outer = under_way.set(exchange)
        try:
            exchange.begin_work(call)
            result = await function(*args, **kwargs)
        except BaseException as error:
            exchange.failed(error)
            raise
        finally:
            under_way.reset(outer)
        return taken(exchange, result)

    return awaited if is_async else plain


def take_result(exchange: Exchange, result: Any) -> Any:
    """For a client that returns either a response or a generator of events."""
    if inspect.isgenerator(result):
        followed: Any = exchange.follow(result, exchange.read_event)
    elif inspect.isasyncgen(result):
        followed = exchange.afollow(result, exchange.read_event)
    else:
        exchange.reader.read(result)
        exchange.answered()
        return None
    exchange.ends_with(followed)
    return followed
