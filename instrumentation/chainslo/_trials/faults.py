"""Makes a tool call or a model call raise, in place of its own work."""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from chainslo._frameworks.kit.fields import class_names
from chainslo._frameworks.supported import TOOL_CODE
from chainslo._judging.vocabulary import Kind
from chainslo._tracker import FunctionCall, Observer, Scope
from chainslo._tracker.calls import CallScope

Chooser = Callable[[CallScope], BaseException | bool]
"""Is asked once about each call: whether it fails, or else with what."""


class InjectedFault(ConnectionError):
    """What a call raises when a test or a drill makes it fail. Retry policies take it."""

    __module__ = "chainslo.testing"


@contextmanager
def injecting(choose: Chooser) -> Iterator[None]:
    # A framework may enter the code of one call twice.
    asked: weakref.WeakKeyDictionary[Scope, BaseException | bool] = weakref.WeakKeyDictionary()
    outer = Observer.before_call

    def before_call(scope: Scope, call: FunctionCall) -> None:
        if outer is not None:
            outer(scope, call)
        if not isinstance(scope, CallScope) or _only_delegates(call.instance):
            return
        if scope not in asked:
            asked[scope] = choose(scope)
        if isinstance(error := asked[scope], BaseException):
            raise error
        if error:
            raise _usual_error(scope, call.instance)

    Observer.before_call = before_call
    TOOL_CODE.install()
    try:
        yield
    finally:
        Observer.before_call = outer
        if outer is None:
            TOOL_CODE.uninstall()


def _only_delegates(model: object) -> bool:
    """It is there to try other models, so one of those should fail."""
    return not {"FallbackModel", "WrapperModel"}.isdisjoint(class_names(model, "pydantic_ai"))


def _usual_error(call: CallScope, owner: object) -> Exception:
    if call.kind is Kind.MODEL and class_names(owner, "pydantic_ai"):
        # Its fallback moves on only for its own type.
        error: Exception = sys.modules["pydantic_ai.exceptions"].ModelHTTPError(503, call.name)
        return error
    return InjectedFault(f"chainslo made this call of {call.name or 'the model'} fail")
