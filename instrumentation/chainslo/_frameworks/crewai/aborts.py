"""Gets a budget's error through CrewAI's retries, and leaves CrewAI fit for the next run."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.crewai import internals
from chainslo._frameworks.hooks import Hooks

_abort: Callable[[BudgetExceeded], BudgetExceeded] | None = None
_open_events: ContextVar[Any] | None = None


def install(hooks: Hooks) -> None:
    global _abort, _open_events
    _open_events = internals.OPEN_EVENTS.find()
    if (aborted := internals.ABORT.find()) is not None:
        namespace = {"__module__": "chainslo", "__init__": _copy, "__reduce__": _reduce}
        _abort = type("BudgetExceeded", (BudgetExceeded, aborted), namespace)


def as_abort(error: BudgetExceeded) -> BudgetExceeded:
    """The same error as a `HookAborted`, which CrewAI neither retries nor feeds to the model.

    A BaseException would get through too, but hangs a crew that waits for an async task.
    """
    return error if _abort is None else _abort(error)


def _copy(abort: BudgetExceeded, error: BudgetExceeded) -> None:
    abort.args = error.args
    vars(abort).update(vars(error), reason=str(error), source="chainslo")


def _reduce(abort: BudgetExceeded) -> tuple[type, tuple[object, ...]]:
    return BudgetExceeded, abort.args


def closing_events(original: Callable[..., Any]) -> Callable[..., Any]:
    """An aborted agent never closes its start event, and at 100 open ones CrewAI runs no more."""

    def execute(*args: Any, **kwargs: Any) -> Any:
        with _events_closed_on_abort():
            return original(*args, **kwargs)

    async def aexecute(*args: Any, **kwargs: Any) -> Any:
        with _events_closed_on_abort():
            return await original(*args, **kwargs)

    return aexecute if inspect.iscoroutinefunction(original) else execute


@contextmanager
def _events_closed_on_abort() -> Iterator[None]:
    before = None if _open_events is None else _open_events.get(())
    try:
        yield
    except BudgetExceeded:
        if _open_events is not None:
            _open_events.set(before)
        raise
