"""Keeps chainslo's own faults away from the agent, and its log short."""

import functools
import logging
import os
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from chainslo._errors import BudgetExceeded

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger("chainslo")

strict = os.environ.get("_CHAINSLO_STRICT") == "1"
"""Set by tests: faults are raised, and kept in `faults` because frameworks swallow them."""

faults: list[Exception] = []

# Of one kind. Keys can hold model names, which a program may generate without end.
_MAX_WARNINGS = 200
_warned: dict[str, set[str]] = {}


def warn_once(key: str, message: str, *args: object) -> bool:
    """Log a warning the first time `key` is seen, and say whether this was it.

    What comes before a colon in the key is its kind.
    """
    alike = _warned.setdefault(key.partition(":")[0], set())
    if key in alike or len(alike) >= _MAX_WARNINGS:
        return False
    alike.add(key)
    logger.warning("chainslo: " + message, *args)
    return True


def _report(error: Exception) -> None:
    if strict:
        faults.append(error)
        raise error
    # Not the error's message, which may quote a prompt or a token.
    warn_once(
        f"fault:{type(error).__name__}",
        "internal error; the agent is unaffected, but its telemetry may be incomplete. %s at:\n%s",
        type(error).__name__,
        "".join(traceback.format_tb(error.__traceback__)).rstrip(),
    )


class _Guard:
    def __enter__(self) -> None:
        return None

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception) or isinstance(error, BudgetExceeded):
            return False
        _report(error)
        return True


guard = _Guard()
"""`with guard:` around our own code, never around the user's or the framework's."""


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """The guard as a decorator: after a fault the function returns None."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except BudgetExceeded:
            raise
        except Exception as error:
            _report(error)
            return None

    return call
