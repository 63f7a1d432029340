"""How a scope ended, and what an exception means for that."""

import asyncio
import concurrent.futures
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from chainslo._errors import BudgetExceeded, BudgetStop
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker.error_codes import code_of, http_status_of

_CANCELLATIONS = (
    asyncio.CancelledError,
    concurrent.futures.CancelledError,
    GeneratorExit,
    KeyboardInterrupt,
)
_MAX_CAUSES = 16


@dataclass(frozen=True, slots=True)
class Failure:
    """An error as it is reported. Adapters make one when a framework gives no exception."""

    type: str
    message: str | None = None
    location: str | None = None
    http_status: int | None = None
    code: str | None = None
    """The provider's own word for it."""


@dataclass(frozen=True, slots=True)
class Meaning:
    """What an exception stands for. `at` names a step of the scope that first sees it."""

    outcome: Outcome
    cap: str | None = None
    at: str | None = None
    error_type: str | None = None
    """A better name than that of the exception's class."""


@dataclass(frozen=True, slots=True)
class Conclusion:
    outcome: Outcome
    step: str = ""
    failure: Failure | None = None
    cap: str | None = None
    reason: str | None = None
    time: int = 0
    tool: str | None = None
    """The tool whose error, or whose cap, this is."""
    from_call: bool = False
    """A model call failed and nothing was raised, so a later answer can make up for it."""
    from_invocation: bool = False
    """It is how a framework call ended, so a later framework call replaces it."""


COMPLETED = Conclusion(Outcome.COMPLETED)

Classifier = Callable[[BaseException], Meaning | None]

classifiers: list[Classifier] = []
"""From adapters: their frameworks' pauses, hand-offs and caps also pass through other scopes."""


def meaning_of(error: BaseException) -> Meaning:
    if isinstance(error, BudgetStop):
        error = error.error
    if isinstance(error, BudgetExceeded):
        return Meaning(Outcome.LIMITED, error.cap)
    for classify in classifiers:
        if (meaning := classify(error)) is not None:
            return meaning
    if isinstance(error, BaseExceptionGroup):
        return meaning_of(_first_leaf(error))
    if isinstance(error, _CANCELLATIONS) or (isinstance(error, SystemExit) and not error.code):
        return Meaning(Outcome.CANCELLED)
    return Meaning(Outcome.FAILED)


def failure_of(error: BaseException, *, with_message: bool) -> Failure:
    error = error.error if isinstance(error, BudgetStop) else _first_leaf(error)
    message = None
    if with_message:
        with suppress(Exception):
            message = str(error)
    status = next(filter(None, map(http_status_of, causes(error))), None)
    code = next(filter(None, map(code_of, causes(error))), None)
    kind = meaning_of(error).error_type or type(error).__name__
    return Failure(kind, message, _location(error), status, code)


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then what it wraps."""
    link: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if link is None:
            return
        yield link
        if isinstance(link, BaseExceptionGroup):
            link = link.exceptions[0]
        else:
            link = link.__cause__ or link.__context__


def _first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _location(error: BaseException) -> str | None:
    """The innermost line of the user's own code, or failing that the innermost of all."""
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("chainslo.")
    ]
    own = [line for line in lines if not _is_library(line[0])]
    return "{}:{}".format(*(own or lines)[-1]) if lines else None


_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def _is_library(path: str) -> bool:
    return "-packages" in path or path.startswith((_STANDARD_LIBRARY, "<frozen"))
