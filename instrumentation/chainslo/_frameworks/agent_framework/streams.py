"""The wrapper for methods that return either an awaitable or a lazy `ResponseStream`."""

import inspect
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from chainslo._guard import guard
from chainslo._tracker import FunctionCall, Observer
from chainslo._tracker.wrappers import Begin, ToCall, async_call


def awaitable_or_stream(begin: Begin, to_call: ToCall) -> Callable[..., Any]:
    """The method itself runs at once, as it would have. A stream stays the same object."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = to_call(*args, **kwargs)
        result = call.function(*call.args, **call.kwargs)
        if hasattr(result, "with_pull_context_manager"):
            with guard:
                _Pulls(begin, call, result)
        elif inspect.isawaitable(result):
            return _awaited(begin, call, result)
        return result

    return wrapper


async def _awaited(begin: Begin, call: FunctionCall, pending: Any) -> Any:
    waiting = replace(call, function=lambda *args, **kwargs: pending)
    try:
        result = await async_call(lambda _: begin(call), lambda: waiting)()
    finally:
        if inspect.iscoroutine(pending):
            pending.close()  # A budget may have refused it before it began.
    return result


class _Pulls:
    """Is entered around each pull of a stream. The first one begins the observer."""

    _observer: Observer | None = None

    def __init__(self, begin: Begin, call: FunctionCall, stream: Any) -> None:
        self._begin: Begin | None = begin
        self._call = call
        stream.with_pull_context_manager(lambda: self)
        stream.with_transform_hook(self._pass_on).with_cleanup_hook(self._leave)
        weakref.finalize(stream, self._leave).atexit = False

    def __enter__(self) -> None:
        if (begin := self._begin) is not None:
            self._begin = None
            self._observer = begin(self._call)
            self._begin_work()
        if self._observer is not None:
            self._observer.__enter__()

    def _begin_work(self) -> None:
        try:
            if self._observer is not None:
                self._observer.begin_work(self._call)
        except Exception as error:
            self.__enter__()
            self.__exit__(type(error), error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if (observer := self._observer) is None:
            return
        observer.__exit__()
        if error is None:
            observer.scope.attempt.suspended_streams[observer] = observer.leave
        else:
            self._observer = None
            observer.finish(None if isinstance(error, StopAsyncIteration) else error)

    def _pass_on(self, update: Any) -> Any:
        if self._observer is not None:
            self._observer.suspend(update)
        return update

    def _leave(self) -> None:
        if self._observer is not None:
            self._observer.leave()
