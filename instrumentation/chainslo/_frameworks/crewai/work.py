"""Keeps a scope open around one of CrewAI's calls."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.crewai.aborts import as_abort
from chainslo._guard import guard
from chainslo._judging.vocabulary import STEP_SEPARATOR
from chainslo._tracker import Invocation, Scope, ambient, inside, is_enabled

FRAMEWORK = "crewai"

_MAX_NAME = 100

Function = Callable[..., Any]


class Work:
    """A call under way. It is its scope's `data`, so code that runs within can find it."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        scope.data = self

    def context(self) -> Scope | None:
        """The scope that the call runs in."""
        return self.scope

    def returned(self, result: Any) -> None:
        self.scope.end()

    def raised(self, error: BaseException) -> None:
        self.scope.end(error)


W = TypeVar("W", bound=Work)


def nearest(kind: type[W]) -> W | None:
    """The innermost such work around the running code, even if it was given up on."""
    scope = ambient.get()
    while scope is not None and not isinstance(scope.data, kind):
        scope = scope.parent
    return None if scope is None else scope.data


def tidy(name: object) -> str:
    """A name on one line. Those from YAML end in a line break."""
    return " ".join(str(name).split()).replace(STEP_SEPARATOR, "-")[:_MAX_NAME]


def around(begin: Callable[..., Work | None]) -> Callable[[Function], Function]:
    """A wrapper for a sync or async function. `begin` gets its arguments, and may decline."""

    def wrapper_for(original: Function) -> Function:
        wrap = _around_async if inspect.iscoroutinefunction(original) else _around_sync
        return wrap(begin, original)

    return wrapper_for


def admitted(function: Callable[..., W | None], *args: Any, **kwargs: Any) -> W | None:
    """Run our own `function`. Only a budget's refusal gets out, in a form that CrewAI respects."""
    try:
        with guard:
            return function(*args, **kwargs) if is_enabled() else None
    except BudgetExceeded as error:
        raise as_abort(error) from error.__cause__
    return None


def _around_sync(begin: Callable[..., Work | None], original: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (work := admitted(begin, *args, **kwargs)) is None:
            return original(*args, **kwargs)
        try:
            with inside(work.context()):
                result = original(*args, **kwargs)
        except BaseException as error:
            with guard:
                work.raised(error)
            if isinstance(work.scope, Invocation):
                work.scope.finish(error)
            raise
        with guard:
            work.returned(result)
        if isinstance(work.scope, Invocation):
            work.scope.finish()
        return result

    return wrapper


def _around_async(begin: Callable[..., Work | None], original: Function) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (work := admitted(begin, *args, **kwargs)) is None:
            return await original(*args, **kwargs)
        try:
            with inside(work.context()):
                result = await original(*args, **kwargs)
        except BaseException as error:
            with guard:
                work.raised(error)
            if isinstance(work.scope, Invocation):
                await work.scope.afinish(error)
            raise
        with guard:
            work.returned(result)
        if isinstance(work.scope, Invocation):
            await work.scope.afinish()
        return result

    return wrapper


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], position: int, name: str) -> Any:
    return args[position] if len(args) > position else kwargs.get(name)
