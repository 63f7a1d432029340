"""Model calls. Every `BaseLLM` is wrapped, because those that users write emit no events."""

from typing import Any

from chainslo._frameworks.crewai import events
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import CREWAI
from chainslo._tracker import FunctionCall, Scope, ambient, current_or_late

_TRACK_USAGE = "crewai:BaseLLM._track_token_usage_internal"


class _LlmCall(ModelObserver):
    finish_reason: str | None = None
    assignment: Assignment | None = None
    raw_usage: Any = None

    def __init__(self, parent: Scope, llm: Any, prompt: Any) -> None:
        self.llm = llm
        self.reports: list[Any] = []
        """Usage as the client counted it, which it does even if it then cannot use the answer."""
        model = str(getattr(llm, "model", llm))
        # Without native tool calls, CrewAI appends a tool's result to the model's last message.
        super().__init__(parent, model, _provider(llm), prompt, with_last_reply=True)

    def add_usage(self, report: Any) -> None:
        # An override passes the same report on to `super()`.
        if all(report is not seen for seen in self.reports):
            self.reports.append(report)
            self.usage = usage_of(self.raw_usage) or usage_of(*self.reports)

    def on_return(self, result: Any) -> None:
        reasons = [self.finish_reason] if self.finish_reason else []
        self.answer([{"role": "assistant", "content": result}], reasons)

    def on_error(self, error: BaseException) -> None:
        super().on_error(error)
        # An agent that plans answers anyway. A later answer, or the error itself, overrides this.
        if self.assignment is not None and self.assignment.scope.outcome is None:
            self.scope.swallowed()


class _Conversion(_LlmCall):
    def on_return(self, result: Any) -> None:
        lost = "conversions to JSON are unpriced"
        response = CREWAI.read(result, "instructor:BaseModel._raw_response", lost=lost)
        self.add_usage(field(response, "usage"))
        super().on_return(result)


def _provider(llm: Any) -> str | None:
    name = field(llm, "provider")
    # It is CrewAI's guess for any model that has no prefix.
    if name == "openai" and field(llm, "llm_type") in ("base", "litellm"):
        return None
    return "azure.ai.inference" if name == "azure" else name


def _running() -> _LlmCall | None:
    """The model call that the running code is in, even if it was given up on."""
    observer = field(field(ambient.get(), "model_call"), "observer")
    return observer if isinstance(observer, _LlmCall) else None


def _call_of(llm: Any) -> _LlmCall | None:
    return observer if (observer := _running()) and observer.llm is llm else None


@CREWAI.observe(
    "crewai:BaseLLM.call", "crewai:BaseLLM.acall", in_subclasses=True, lost="model calls go unseen"
)
def _call(call: FunctionCall) -> _LlmCall | None:
    parent, outer = current_or_late(), _call_of(call.instance)
    # `super().call()`, or an `acall` that runs `call`, is the same call.
    if parent is None or (outer is not None and outer.scope.outcome is None):
        return None
    observer = _LlmCall(parent, call.instance, call.argument(0, "messages"))
    observer.assignment = Assignment.nearest() if call.kwargs.get("from_agent") else None
    return observer


@CREWAI.observe(
    "crewai.utilities.internal_instructor:InternalInstructor.to_pydantic",
    lost="model calls that convert an answer to JSON are not recorded",
)
def _convert(call: FunctionCall) -> _Conversion | None:
    """To get JSON, CrewAI goes round the `BaseLLM` and calls the provider through Instructor."""
    parent = current_or_late()
    return _Conversion(parent, call.instance.llm, call.instance.content) if parent else None


@CREWAI.before(_TRACK_USAGE, lost="tokens come only from llm_call_completed events")
@CREWAI.before(_TRACK_USAGE, in_subclasses=True, lost=None)
def _track_usage(call: FunctionCall) -> None:
    if (observer := _call_of(call.instance)) is not None:
        observer.add_usage(next(iter((*call.args, *call.kwargs.values())), None))


@CREWAI.before("crewai:BaseLLM._extract_finish_reason_and_id", in_subclasses=True, lost=None)
def _note_azure_usage(call: FunctionCall) -> None:
    """CrewAI's Azure client drops cached and reasoning tokens. This sees each raw response."""
    observer, raw = _running(), field(call.argument(0, "response_or_update"), "usage")
    if observer is not None and field(observer.llm, "llm_type") == "azure" and usage_of(raw):
        observer.raw_usage, observer.usage = raw, usage_of(raw)


@events.on("llm_call_completed")
def _note_answer(llm: Any, event: Any) -> None:
    if (observer := _call_of(llm)) is not None:
        observer.finish_reason = field(event, "finish_reason")
        if not observer.reports:
            observer.usage = usage_of(field(event, "usage"))
