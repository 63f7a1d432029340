"""Model calls. Every `BaseLLM` is wrapped, because those that users write emit no events."""

from typing import Any

from chainslo._frameworks.crewai import events, planning
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import CREWAI
from chainslo._judging.model_names import spellings
from chainslo._tracker import FunctionCall, Scope, ambient, current_or_late

_TRACK_USAGE = "crewai:BaseLLM._track_token_usage_internal"
_FINAL_ANSWER = "Final Answer:"
# The clients that always pass on a stream's finish reason.
_REPORT_THE_END = ("anthropic", "azure", "gemini", "openai")


class _LlmCall(ModelObserver):
    finish_reason: str | None = None
    assignment: Assignment | None = None
    is_streamed = broke_off = False

    def __init__(self, parent: Scope, llm: Any, prompt: Any, tools: Any = None) -> None:
        self.llm = llm
        self.reports: list[Any] = []
        """Usage as the client counted it, which it does even if it then cannot use the answer."""
        self._raw: dict[int, Any] = {}
        """The same as the provider sent it, for each of the call's requests."""
        super().__init__(
            parent,
            str(getattr(llm, "model", llm)),
            _provider(llm),
            prompt,
            max_tokens=field(llm, "max_completion_tokens", "max_output_tokens", "max_tokens"),
            tools=tools,
            # Without native tool calls, CrewAI appends a tool's result to the model's last message.
            with_last_reply=True,
        )

    def add_usage(self, report: Any) -> None:
        # An override passes the same report on to `super()`.
        if all(report is not seen for seen in self.reports):
            self.reports.append(report)
            self._add_up()

    def read(self, response: Any) -> None:
        """A provider's response, or a chunk of one. CrewAI keeps only part of what it says."""
        if isinstance(model := field(response, "model", "model_version"), str) and model:
            # A mere snapshot keeps the name that was asked for, which its failed calls have too.
            self.model = None if self.scope.name in spellings("", model) else model
        # OpenAI's Responses API gives a status, and the reason apart.
        if reason := field(field(response, "incomplete_details"), "reason"):
            self.finish_reason = reason
        if (usage := field(response, "usage", "usage_metadata")) is not None:
            if all(usage is not seen for seen in self._raw.values()):
                self._raw[len(self.reports)] = usage  # a stream repeats its total so far
            self._add_up()

    def _add_up(self) -> None:
        self.usage = usage_of(*self._raw.values()) or usage_of(*self.reports)

    def on_return(self, result: Any) -> None:
        reason = self.finish_reason or field(self.witness, "finish_reason")
        reasons = [reason] if reason else []
        reply = {"role": "assistant", "content": _content_of(result)}
        self.answer([reply], reasons, broke_off=self.broke_off)

    def on_error(self, error: BaseException) -> None:
        super().on_error(error)
        # An agent that plans answers anyway. A later answer, or the error itself, overrides this.
        if self.assignment is not None and self.assignment.scope.outcome is None:
            self.scope.swallowed()


class _Conversion(_LlmCall):
    def on_return(self, result: Any) -> None:
        lost = "conversions to JSON are unpriced"
        self.read(CREWAI.read(result, "instructor:BaseModel._raw_response", lost=lost))
        super().on_return(result)


def _content_of(result: Any) -> object:
    """Of `Thought: ... Final Answer: ...`, CrewAI hands on only the answer."""
    if not (isinstance(result, str) and _FINAL_ANSWER in result):
        return result
    thought, mark, answer = result.rpartition(_FINAL_ANSWER)
    return [{"type": "reasoning", "content": thought + mark}, answer.strip()]


def _provider(llm: Any) -> str | None:
    name, kind = field(llm, "provider"), field(llm, "llm_type")
    # It is CrewAI's guess for any model that has no prefix.
    if name == "openai" and kind in ("base", "litellm"):
        return None
    if kind == "gemini" and (field(field(llm, "_client"), "vertexai") or llm.use_vertexai):
        return "vertex_ai"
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
    prompt = call.argument(0, "messages")
    observer = _LlmCall(parent, call.instance, prompt, call.argument(1, "tools"))
    # A step's result stands, though the call that was to review it fails.
    is_review = field(call.kwargs.get("response_model"), "__name__") == "StepObservation"
    if call.kwargs.get("from_agent") and not is_review:
        observer.assignment = Assignment.nearest()
        planning.prompt_length.set(len(prompt) if isinstance(prompt, list) else 0)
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


@CREWAI.before(
    "crewai:BaseLLM._extract_anthropic_token_usage",
    "crewai:BaseLLM._extract_finish_reason_and_id",
    "crewai:BaseLLM._extract_finish_reason_and_response_id",
    "crewai:BaseLLM._extract_openai_token_usage",
    "crewai:BaseLLM._extract_responses_token_usage",
    "crewai:BaseLLM._extract_token_usage",
    in_subclasses=True,
    lost=None,
)
def _read_response(call: FunctionCall) -> None:
    """Each client has one or two of these, which are given the provider's own response."""
    if (observer := _running()) is not None:
        observer.read(next(iter((*call.args, *call.kwargs.values())), None))


@CREWAI.after(
    "anthropic.lib.streaming._messages:accumulate_event",
    "anthropic.lib.streaming._beta_messages:accumulate_event",
    lazy=True,
    lost=None,
)
def _read_message_so_far(call: FunctionCall, message: Any) -> None:
    """Anthropic reports the input first, but CrewAI looks only once the stream is whole."""
    has_usage = field(call.kwargs.get("event"), "type") in ("message_start", "message_delta")
    if has_usage and (observer := _running()) and field(observer.llm, "llm_type") == "anthropic":
        observer.read(message)


@events.on("llm_stream_chunk")
def _note_chunk(llm: Any, event: Any) -> None:
    if (observer := _call_of(llm)) is not None:
        observer.is_streamed = True


@events.on("llm_call_completed")
def _note_answer(llm: Any, event: Any) -> None:
    if (observer := _call_of(llm)) is None:
        return
    if (reason := field(event, "finish_reason")) != "incomplete":
        observer.finish_reason = "error" if reason == "failed" else reason
    if observer.is_streamed and field(llm, "llm_type") in _REPORT_THE_END:
        is_text = field(event.call_type, "value") == "llm_call"
        observer.broke_off = is_text and hasattr(event, "finish_reason") and not reason
    observer.usage = observer.usage or usage_of(field(event, "usage"))
