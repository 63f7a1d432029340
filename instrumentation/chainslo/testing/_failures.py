"""Blocks in which a tool or a model fails."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from chainslo._frameworks.kit.models import is_same_model
from chainslo._judging.vocabulary import STEP_SEPARATOR, Kind
from chainslo._tracker.calls import CallScope
from chainslo._trials.faults import injecting
from chainslo.testing._recording import recording

Raised = BaseException | type[BaseException] | None


class Fault:
    """`hits` is how many calls it has made fail."""

    __module__ = "chainslo.testing"

    def __init__(self, matches: Callable[[CallScope], bool], times: int | None, error: Raised):
        if times is not None and not (type(times) is int and times >= 0):
            raise ValueError("chainslo.testing: times must be 0 or more, or None for every call")
        self._error = error() if isinstance(error, type) else error
        if not isinstance(self._error, BaseException | None):
            raise TypeError("chainslo.testing: error must be an exception")
        self._matches, self._times, self._lock = matches, times, threading.Lock()
        self.hits = 0

    def _choose(self, call: CallScope) -> BaseException | bool:
        with self._lock:
            if self.hits == self._times or not self._matches(call):
                return False
            self.hits += 1
        return True if self._error is None else self._error

    @contextmanager
    def _in_force(self, subject: str) -> Iterator["Fault"]:
        with recording(), injecting(self._choose):
            yield self
        if not self.hits and self._times != 0:
            message = f"chainslo.testing: no run called {subject}, so nothing failed"
            warnings.warn(message, stacklevel=3)


def fail_tool(
    name: str, *, times: int | None = None, error: Raised = None
) -> AbstractContextManager[Fault]:
    """Make the first `times` calls of a tool raise, or all of them, in place of running it."""
    if not isinstance(name, str):
        raise TypeError("chainslo.testing.fail_tool(): give the tool's name")
    fault = Fault(lambda call: call.kind is Kind.TOOL and call.name == name, times, error)
    return fault._in_force(f"the tool {name!r}")


def fail_model(
    model: str | None = None,
    *,
    step: str | None = None,
    times: int | None = None,
    error: Raised = None,
) -> AbstractContextManager[Fault]:
    """The same for model calls: all of them, or those of one `model`, or those within a `step`."""

    def matches(call: CallScope) -> bool:
        path = f"{STEP_SEPARATOR}{call.path}{STEP_SEPARATOR}"
        is_there = step is None or f"{STEP_SEPARATOR}{step}{STEP_SEPARATOR}" in path
        is_named = model is None or (bool(call.name) and is_same_model(model, call.name))
        return call.kind is Kind.MODEL and is_there and is_named

    subject = (repr(model) if model else "a model") + (f" in the step {step!r}" if step else "")
    return Fault(matches, times, error)._in_force(subject)
