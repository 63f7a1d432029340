"""Model calls. Every `BaseLLM` is wrapped, because those that users write emit no events."""

import inspect
import itertools
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any

from chainslo._frameworks.crewai import events, internals, messages, tokens
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.crewai.work import Function, Work, argument, around, nearest
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard
from chainslo._tracker import UNKNOWN, ModelCall, Scope, Usage, ambient, current_or_late, is_block

# CrewAI's names for providers, where the GenAI conventions have another.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.inference",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "claude": "anthropic",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
_TRACK_USAGE = internals.TRACK_USAGE.path.rpartition(".")[2]
_METHODS = ("call", "acall", _TRACK_USAGE)

_wrappers: weakref.WeakSet[Function] = weakref.WeakSet()
_request: ContextVar["_Request | None"] = ContextVar("chainslo_model_call", default=None)


def install(hooks: Hooks) -> None:
    internals.CONVERT.wrap(hooks, around(_convert))
    base = hooks.find("crewai:BaseLLM", lost="model calls are not recorded")
    if base is None:
        return
    internals.TRACK_USAGE.wrap(hooks, _wrap_track_usage)
    for kind in _subclasses(base):
        _wrap_class(kind)
    _watch_for_subclasses(base, hooks)
    # By walking the classes again: a list of them would keep alive those that a program makes.
    hooks.on_remove(lambda: _unwrap_subclasses(base))


def _subclasses(base: Any) -> Iterator[type]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)


def _watch_for_subclasses(base: Any, hooks: Hooks) -> None:
    # Pydantic calls this once a model's class is complete.
    name = "__pydantic_init_subclass__"
    own, original = vars(base).get(name), inspect.getattr_static(base, name)

    def on_subclass(kind: type, /, **kwargs: Any) -> None:
        original.__func__(kind, **kwargs)
        with guard:
            _wrap_class(kind)

    setattr(base, name, classmethod(on_subclass))
    hooks.on_remove(lambda: setattr(base, name, own) if own else delattr(base, name))


def _wrap_class(kind: type) -> None:
    for name in _METHODS:
        method = vars(kind).get(name)
        if inspect.isfunction(method) and method not in _wrappers:
            wrapper_for = _wrap_track_usage if name == _TRACK_USAGE else around(_call)
            wrapper = wraps(method)(wrapper_for(method))
            _wrappers.add(wrapper)
            setattr(kind, name, wrapper)


def _unwrap_subclasses(base: type) -> None:
    for kind, name in itertools.product(_subclasses(base), _METHODS):
        if (method := vars(kind).get(name)) is not None and method in _wrappers:
            setattr(kind, name, method.__wrapped__)


class _Request(Work):
    scope: ModelCall

    def __init__(self, parent: Scope, llm: Any, prompt: Any, *, by_agent: bool) -> None:
        self.llm = llm
        self.reports: list[Any] = []
        """Usage as the client counted it, which it does even if it then cannot use the answer."""
        self.event: Any = None
        self._assignment = nearest(Assignment) if by_agent else None
        captured = messages.conventional(prompt) if parent.attempt.captures_content else UNKNOWN
        call = ModelCall(
            parent,
            str(getattr(llm, "model", llm)),
            provider=_provider(llm),
            system=messages.system_of(prompt),
            newest_input=messages.newest_of(prompt),
            messages=captured,
        )
        super().__init__(call)
        self._outer = _request.get()
        _request.set(self)

    def context(self) -> Scope | None:
        # A user's own class may only forward to another model, whose call then replaces this one.
        is_crewais = type(self.llm).__module__.startswith("crewai.")
        return ambient.get() if is_crewais else self.scope

    def usage(self) -> Usage | None:
        return tokens.total(self.reports or [getattr(self.event, "usage", None)])

    def returned(self, result: Any) -> None:
        _request.set(self._outer)
        reason = getattr(self.event, "finish_reason", None)
        captures = self.scope.attempt.captures_content
        self.scope.answer(
            usage=self.usage(),
            output=messages.essence(result),
            messages=messages.conventional_answer(result) if captures else UNKNOWN,
            finish_reasons=[reason] if reason else [],
            blocked=reason if is_block(reason, empty=not result) else None,
        )

    def raised(self, error: BaseException) -> None:
        _request.set(self._outer)
        if self.scope.verdict is not None:
            return
        if (usage := self.usage() or tokens.billed_for(error)) is not None:
            self.scope.charge(usage)
        self.scope.end(error)
        # An agent that plans answers anyway. A later answer, or the error itself, overrides this.
        if self._assignment is not None and self._assignment.scope.verdict is None:
            self.scope.swallowed()


class _Conversion(_Request):
    def returned(self, result: Any) -> None:
        self.reports.append(getattr(internals.RAW_RESPONSE.of(result), "usage", None))
        super().returned(result)


def _provider(llm: Any) -> str | None:
    name = getattr(llm, "provider", None)
    # It is CrewAI's guess for any model that has no prefix.
    if name == "openai" and getattr(llm, "llm_type", None) in ("base", "litellm"):
        return None
    return _PROVIDERS.get(name, name) if isinstance(name, str) else None


def _request_of(llm: Any) -> _Request | None:
    request = _request.get()
    return request if request is not None and request.llm is llm else None


def _call(llm: Any, /, *args: Any, **kwargs: Any) -> Work | None:
    if (parent := current_or_late()) is None:
        return None
    # `super().call()`, or `acall` that runs `call`; but not a tool that uses its caller's model.
    outer = request.scope if (request := _request_of(llm)) else None
    if outer is not None and outer.verdict is None and parent in (outer, outer.parent):
        return None
    prompt = argument(args, kwargs, 0, "messages")
    return _Request(parent, llm, prompt, by_agent=kwargs.get("from_agent") is not None)


def _convert(converter: Any) -> Work | None:
    """To get JSON, CrewAI goes round the `BaseLLM` and calls the provider through Instructor."""
    if (parent := current_or_late()) is None:
        return None
    return _Conversion(parent, converter.llm, converter.content, by_agent=False)


def _wrap_track_usage(original: Function) -> Function:
    def track_usage(llm: Any, /, *args: Any, **kwargs: Any) -> Any:
        with guard:
            request, report = _request_of(llm), next(iter((*args, *kwargs.values())), None)
            # An override passes the same report on to `super()`.
            if request is not None and all(report is not seen for seen in request.reports):
                request.reports.append(report)
        return original(llm, *args, **kwargs)

    return track_usage


@events.on("llm_call_completed")
def _note_answer(llm: Any, event: Any) -> None:
    if (request := _request_of(llm)) is not None:
        request.event = event
