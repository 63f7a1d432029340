"""Chains, steps and calls in plain Python."""

import inspect
from collections.abc import Mapping
from typing import Any, overload

from chainslo import _setup
from chainslo._blocks import Block, Function, FunctionCall, Handle
from chainslo._budget import Budget
from chainslo._guard import guard, warn_once
from chainslo._judging.vocabulary import PLAIN, Outcome
from chainslo._tracker import (
    UNKNOWN,
    Failure,
    Invocation,
    Scope,
    StepScope,
    ToolCall,
    current,
    current_or_late,
)
from chainslo._tracker.joining import RemoteCaller


class Run:
    """The run that `chain()` started, or that `current_run()` found."""

    __module__ = "chainslo"

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    @property
    def id(self) -> str:
        """The id under which the server keeps this run: 32 hex digits."""
        return f"{self._scope.attempt.settle():032x}" if self._scope else "0" * 32

    @property
    def chain(self) -> str:
        return self._scope.attempt.chain if self._scope else ""

    def fail(self, reason: str | BaseException | None = None) -> None:
        """Count the run as failed even though it returns. This raises nothing.

        A text is always sent, after `redact`. An exception is treated like one that was raised.
        """
        if isinstance(reason, BaseException):
            self._mark(Outcome.FAILED, reason, None)
        else:
            self._mark(Outcome.FAILED, Failure("RunFailed"), reason)

    def label(self, key: str, value: object) -> None:
        """Add a label to filter and compare runs by, once the run knows its value."""
        with guard:
            if self._scope is not None and value is not None:
                # In another service's run, only the chain here sends labels.
                inner = current() if isinstance(self._scope, RemoteCaller) else None
                around = [*(inner.lineage() if inner else ()), self._scope]
                if chains := [each for each in around if isinstance(each, Invocation)]:
                    chains[0].label(str(key), str(value))

    def pause(self, reason: str | None = None) -> None:
        """Count the run as waiting once it returns. The same `run_id` later resumes it."""
        self._mark(Outcome.WAITING, None, reason)

    def _mark(
        self, outcome: Outcome, error: BaseException | Failure | None, reason: object
    ) -> None:
        with guard:
            if self._scope is not None:
                text = None if reason is None else str(reason)
                self._scope.mark_from(current(), outcome, error=error, reason=text)


class Tool:
    """The call that a `with chainslo.tool(...)` block stands for."""

    __module__ = "chainslo"

    def __init__(self, call: ToolCall | None) -> None:
        self._call = call

    def set_result(self, result: object) -> None:
        """Give the result. It may say that the call failed, or that polling makes progress."""
        with guard:
            if self._call is not None:
                self._call.set_result(result)


class _Named(Block[Handle]):
    def __init__(self, name: object) -> None:
        super().__init__()
        self._given_name = name

    def _name(self, call: FunctionCall | None) -> str:
        if self._given_name is not None and (name := str(self._given_name)):
            return name
        return getattr(call.function, "__name__", "unnamed") if call else "unnamed"


class _Chain(_Named[Run]):
    def __init__(
        self,
        name: str | None,
        run_id: object = None,
        labels: Mapping[str, object] | None = None,
        budget: Budget | None = None,
    ) -> None:
        super().__init__(name)
        if budget is not None and not isinstance(budget, Budget):
            raise TypeError("chainslo.chain(): budget must be a chainslo.Budget")
        self._run_id, self._labels, self._budget = run_id, labels, budget

    def _open(self, call: FunctionCall | None) -> Scope:
        if not _setup.was_called:
            warn_once("not instrumented", "chain() records nothing until instrument() is called")
        return Invocation(
            PLAIN,
            self._name(call),
            run_id=self._id_for(call),
            labels=self._text_labels(),
            budget=self._budget,
            later_calls_recover=True,
        )

    def _id_for(self, call: FunctionCall | None) -> str | None:
        run_id = self._run_id
        try:
            if callable(run_id):
                run_id = run_id(*call.args, **call.kwargs) if call else run_id()
            # An empty id would fold every run that lacks one into a single run.
            return None if run_id is None else str(run_id) or None
        except Exception as error:
            warn_once("run_id", "run_id raised %s; the run gets a random id", type(error).__name__)
            return None

    def _text_labels(self) -> dict[str, str]:
        try:
            labels = dict(self._labels or {})
            return {str(key): str(value) for key, value in labels.items() if value is not None}
        except Exception:
            warn_once("labels", "labels must be a dict of names and values; ignoring them")
            return {}

    def _handle(self, scope: Scope | None) -> Run:
        return Run(scope)

    def _note_result(self, scope: Scope, result: object) -> None:
        if isinstance(scope, Invocation) and scope.parent is None:
            scope.hand_back(result)


class _Step(_Named[None]):
    def _open(self, call: FunctionCall | None) -> Scope | None:
        parent = current_or_late()
        return None if parent is None else StepScope(parent, self._name(call), plain=True)

    def _handle(self, scope: Scope | None) -> None:
        return None


class _Tool(_Named[Tool]):
    def __init__(
        self,
        name: str | None,
        arguments: object = UNKNOWN,
        side_effect: bool = False,
        idempotency_key: object = None,
    ) -> None:
        super().__init__(name)
        self._arguments = arguments
        self._side_effect = side_effect or idempotency_key is not None
        self._key = idempotency_key

    def _open(self, call: FunctionCall | None) -> Scope | None:
        if (parent := current_or_late()) is None:
            return None
        name = self._name(call)
        # Inside a framework's own call of this tool, it adds to that call instead of doubling it.
        if isinstance(parent, ToolCall) and parent.name == name and not parent.is_plain:
            tool, scope = parent, None
        else:
            arguments = self._arguments
            if arguments is UNKNOWN and call is not None:
                arguments = _named_arguments(call)
            tool = scope = ToolCall(parent, name, arguments=arguments, plain=True)
        if self._side_effect:
            tool.set_side_effect(self._key_for(call))
        return scope

    def _key_for(self, call: FunctionCall | None) -> object:
        if not callable(self._key):
            return self._key
        try:
            return self._key(*call.args, **call.kwargs) if call else self._key()
        except Exception as error:
            warn_once("key", "idempotency_key raised %s; using the arguments", type(error).__name__)
            return None

    def _handle(self, scope: Scope | None) -> Tool:
        return Tool(scope if isinstance(scope, ToolCall) else None)

    def _note_result(self, scope: Scope, result: object) -> None:
        self._handle(scope).set_result(result)


def _named_arguments(call: FunctionCall) -> object:
    try:
        bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
    except (TypeError, ValueError):
        return UNKNOWN
    except NameError:  # From Python 3.14, a signature evaluates annotations that may not exist.
        return {"args": call.args, **call.kwargs}
    return {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}


@overload
def chain(name: Function, /) -> Function: ...
@overload
def chain(
    name: str | None = None,
    *,
    run_id: object = None,
    labels: Mapping[str, object] | None = None,
    budget: Budget | None = None,
) -> Block[Run]: ...
def chain(
    name: Any = None,
    *,
    run_id: object = None,
    labels: Mapping[str, object] | None = None,
    budget: Budget | None = None,
) -> Any:
    """One run of the chain `name`, as a `with` block or a decorator. Inside a run it is a step.

    Args:
        run_id: Your own id for the run. Using it again continues that run. On a decorator, give
            a function that takes the decorated function's arguments.
        labels: Names and values to filter and compare runs by.
        budget: Caps for this run, in place of those given to `instrument()`.
    """
    if callable(name):
        return _Chain(None, run_id, labels, budget)(name)
    return _Chain(name, run_id, labels, budget)


@overload
def step(name: Function, /) -> Function: ...
@overload
def step(name: str | None = None) -> Block[None]: ...
def step(name: Any = None) -> Any:
    """A step of the current run, as a `with` block or a decorator. Outside a run, nothing."""
    return _Step(None)(name) if callable(name) else _Step(name)


@overload
def tool(name: Function, /) -> Function: ...
@overload
def tool(
    name: str | None = None,
    *,
    arguments: object = ...,
    side_effect: bool = False,
    idempotency_key: object = None,
) -> Block[Tool]: ...
def tool(
    name: Any = None,
    *,
    arguments: object = UNKNOWN,
    side_effect: bool = False,
    idempotency_key: object = None,
) -> Any:
    """A tool call in the current run, as a `with` block or a decorator.

    Args:
        arguments: Lets repeats be recognised. A decorator reads them from the call.
        side_effect: The call changes something outside, so doing it twice matters.
        idempotency_key: Calls with the same key have the same effect; by default, calls with the
            same arguments. On a decorator, give a function of the decorated function's arguments.
    """
    if callable(name):
        return _Tool(None, arguments, side_effect, idempotency_key)(name)
    return _Tool(name, arguments, side_effect, idempotency_key)


def current_run() -> Run | None:
    """The run that the calling code is part of, if any."""
    if (scope := current()) is None:
        return None
    *_, root = scope.lineage()
    return Run(root)
