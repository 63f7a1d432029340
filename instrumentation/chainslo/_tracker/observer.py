"""Follows one call of a function from its start to its end, on behalf of a scope."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from chainslo._guard import guard, guarded
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker.context import ambient, current
from chainslo._tracker.scope import Scope

# A reader that holds a finished stream for this long has most likely left it, without closing it.
_IDLE_NANOSECONDS = 10 * 10**9


@dataclass(slots=True)
class FunctionCall:
    """A call that is about to be made. For a method, `args` leaves out the `instance`."""

    function: Any
    instance: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def argument(self, position: int, name: str) -> Any:
        """An argument, whether it was given by position or by name. None if it was left out."""
        return self.args[position] if len(self.args) > position else self.kwargs.get(name)

    def set_argument(self, position: int, name: str, value: object) -> None:
        if len(self.args) > position:
            self.args = (*self.args[:position], value, *self.args[position + 1 :])
        else:
            self.kwargs = {**self.kwargs, name: value}


class Observer:
    """Makes a scope current while a call runs, and ends it when the call ends.

    Adapters override the `on_` methods. A fault in one is logged, and does not reach the agent.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._inner: Scope | None = scope
        scope.observer = self

    @classmethod
    def around(cls, scope: Scope | None) -> Self | None:
        """The innermost observer of this class, of `scope` or of a scope around it."""
        while scope is not None and not isinstance(scope.observer, cls):
            scope = scope.parent
        return None if scope is None else scope.observer

    @classmethod
    def nearest(cls) -> Self | None:
        """The same for the running code, even if the scope has ended, as after a time-out."""
        return cls.around(ambient.get())

    @classmethod
    def running(cls) -> Self | None:
        """That of the innermost open scope, if it is of this class."""
        observer = getattr(current(), "observer", None)
        return observer if isinstance(observer, cls) else None

    async def on_start(self, *, is_async: bool) -> None:
        """The call is about to be made. Wait for nothing unless `is_async`."""

    def on_item(self, item: Any) -> None:
        """A stream's item is about to go to its reader."""

    def on_resume(self) -> None:
        """The reader has asked for the next item."""

    def on_return(self, result: Any) -> None:
        """The call returned, or the stream ran out."""
        self.scope.end()

    def on_error(self, error: BaseException) -> None:
        self.scope.end(error)

    def on_leave(self) -> None:
        """The reader has left the stream, which is not yet closed. No other method follows."""
        self.scope.end(outcome=Outcome.CANCELLED)

    def is_finished(self) -> bool:
        """Whether reading on would run nothing more. Asked from another thread, between items."""
        return False

    # The rest is for the wrappers and the tracker.

    before_call: ClassVar[Callable[[Scope, FunctionCall], None] | None] = None
    """Set only by `chainslo.testing` and `chainslo drill`, whose faults it raises."""

    is_calls_own_code = True
    """An error from the observed function is the tool's or the model's, to its framework."""

    _has_left = False
    _suspended_at = 0

    def __enter__(self) -> None:
        was_suspended = self.scope.attempt.suspended_streams.pop(self, None) is not None
        if was_suspended and type(self).on_resume is not Observer.on_resume:
            with guard:
                self.on_resume()
        self._outer = ambient.get()
        ambient.set(self._inner)

    def __exit__(self, *exception: object) -> None:
        # A generator may yield in the middle of a `with chainslo.step()` of its own.
        self._inner = ambient.get()
        ambient.set(self._outer)

    def make(self, call: FunctionCall) -> Any:
        self.begin_work(call)
        return call.function(*call.args, **call.kwargs)

    def begin_work(self, call: FunctionCall) -> None:
        if Observer.before_call is not None and self.is_calls_own_code:
            Observer.before_call(self.scope, call)

    def suspend(self, item: object) -> None:
        with guard:
            self.on_item(item)
        if self.scope.conclusion is None:
            self._suspended_at = time.time_ns()
            self.scope.attempt.suspended_streams[self] = self.leave

    def leave_if_finished(self) -> None:
        if time.time_ns() - self._suspended_at > _IDLE_NANOSECONDS and self.is_finished():
            self.scope.finished_at = self._suspended_at
            self.leave()

    def leave(self) -> None:
        if self.scope.attempt.suspended_streams.pop(self, None) is not None:
            self._has_left = True
            with guard:
                self.on_leave()

    @guarded
    def _report(self, error: BaseException | None, result: object) -> None:
        if not self._has_left:
            self.on_return(result) if error is None else self.on_error(error)

    def finish(self, error: BaseException | None, result: object = None) -> None:
        self._report(error, result)
        if self.scope.observer is self:
            self.scope.finish(error)

    async def afinish(self, error: BaseException | None, result: object = None) -> None:
        self._report(error, result)
        if self.scope.observer is self:
            await self.scope.afinish(error)


class Visitor(Observer):
    """Runs a call inside a scope that something else has opened, and will end."""

    def __init__(self, scope: Scope) -> None:
        self.scope = self._inner = scope

    def on_return(self, result: Any) -> None:
        pass

    def on_error(self, error: BaseException) -> None:
        pass

    def on_leave(self) -> None:
        pass
