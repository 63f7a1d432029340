"""Model calls, seen at each model class, so that fallbacks and compaction are counted too."""

import os
from collections.abc import AsyncGenerator, Callable
from typing import Any

from chainslo._frameworks.adk import messages
from chainslo._frameworks.adk.frames import frame_around
from chainslo._frameworks.adk.kinds import kinds_of
from chainslo._frameworks.adk.wrapping import as_generator, wrap_overrides
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import (
    UNKNOWN,
    ModelCall,
    Stream,
    Usage,
    async_stream,
    current_or_late,
    is_enabled,
)

_PROVIDERS = {
    "AnthropicLlm": "anthropic",
    "AzureOpenAIResponsesLlm": "azure.ai.openai",
    "Claude": "gcp.vertex_ai",
    "OCIGenAILlm": "oracle_cloud",
    "OpenAILlm": "openai",
    "OpenAIResponsesLlm": "openai",
}
# LiteLLM's prefixes, where the GenAI conventions have another name.
_PREFIXES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "projects": "gcp.vertex_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")


def install(hooks: Hooks) -> None:
    wrap_overrides(
        hooks,
        "google.adk.models.base_llm:BaseLlm.generate_content_async",
        _wrap,
        lost="ADK's model calls are not recorded or budgeted",
    )


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    async def begin(
        llm: Any, *args: Any, **kwargs: Any
    ) -> tuple[Stream | None, AsyncGenerator[Any, Any]]:
        responses = None
        with guard:
            given = {**dict(zip(("llm_request", "stream"), args, strict=False)), **kwargs}
            if is_enabled() and (call := _open(llm, given.get("llm_request"))) is not None:
                responses = _Responses(call, streaming=bool(given.get("stream")))
        try:
            return responses, as_generator(original(llm, *args, **kwargs))
        except BaseException as error:
            if responses is not None:
                with guard:
                    responses.on_end(error)
            raise

    return async_stream(begin)


def _open(llm: Any, request: Any) -> ModelCall | None:
    parent = current_or_late()
    if parent is None or request is None:
        return None
    model = request.model or llm.model
    # A model that hands a request on may leave its own name in it.
    if isinstance(parent, ModelCall) and model == parent.name and kinds_of(llm) == ["BaseLlm"]:
        model = llm.model
    history: object = UNKNOWN
    if parent.attempt.captures_content:
        history = [
            messages.conventional(each.role, messages.parts_of(each)) for each in request.contents
        ]
    return ModelCall(
        parent,
        model,
        provider=_provider(llm, model or ""),
        system=getattr(request.config, "system_instruction", None) or UNKNOWN,
        newest_input=messages.newest_of(request.contents),
        messages=history,
        operation="generate_content",
    )


def _provider(llm: Any, model: str) -> str | None:
    kinds = kinds_of(llm)
    if known := next((_PROVIDERS[kind] for kind in kinds if kind in _PROVIDERS), None):
        return known
    prefix, slash, _ = model.partition("/")
    if slash and ("LiteLlm" in kinds or prefix in _PREFIXES):
        return _PREFIXES.get(prefix, prefix)
    if "Gemini" in kinds or model.startswith("gemini"):
        # Not from the model's client: reading that makes one, which may look for credentials.
        switch = next((os.environ[name] for name in _VERTEX_SWITCHES if name in os.environ), "")
        return "gcp.vertex_ai" if switch.lower() in ("1", "true") else "gcp.gemini"
    return None


class _Responses(Stream):
    """The responses to one request. Each that has usage repeats the whole call's so far."""

    def __init__(self, call: ModelCall, *, streaming: bool) -> None:
        super().__init__(call)
        self._call, self._streaming = call, streaming
        self._usage: Usage | None = None
        self._model: str | None = None
        self._last: Any = None
        self._parts: list[Any] = []
        self._chunks: list[Any] = []

    def on_item(self, item: Any) -> None:
        self._usage = messages.usage_of(item) or self._usage
        self._model, self._last = item.model_version or self._model, item
        if item.partial:
            self._chunks += messages.parts_of(item.content)
            return
        self._parts += messages.parts_of(item.content)
        # ADK runs the tools that an answer asks for before it reads on, so don't wait for the end.
        if not self._streaming or (item.usage_metadata and item.finish_reason):
            self._answer()

    def on_end(self, error: BaseException | None) -> None:
        if error is None:
            self._answer()
        else:
            self._charge()
            self._call.end(error)

    def on_leave(self) -> None:
        if self._last.partial:
            self._charge()
            self._call.end(outcome=Outcome.CANCELLED)
        else:
            self._answer()

    def _charge(self) -> None:
        if self._usage is not None:
            self._call.charge(self._usage, self._model)

    def _answer(self) -> None:
        call, last, parts = self._call, self._last, self._parts or self._chunks
        if call.verdict is not None and call.verdict.outcome is not Outcome.CANCELLED:
            return
        failure = last and messages.failure_in(last)
        reason = last and messages.code_of(last.finish_reason)
        captures = call.attempt.captures_content
        call.answer(
            usage=self._usage,
            output=messages.essence(parts),
            messages=[messages.conventional("model", parts)] if captures else UNKNOWN,
            model=self._model,
            finish_reasons=[reason.lower()] if reason else (),
            blocked=failure.type if failure else None,
        )
        if failure and (frame := frame_around(call)) is not None:
            frame.note_block()
