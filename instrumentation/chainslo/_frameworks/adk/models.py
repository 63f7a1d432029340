"""Model calls, seen at each model class, so that fallbacks and compaction are counted too."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from chainslo._frameworks.adk.events import code_of, failure_in
from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.structure import kinds_of
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.messages import text_of
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import ADK
from chainslo._judging.model_names import spellings
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, ModelCall, Scope, current_or_late
from chainslo._tracker.wrappers import async_stream

_PROVIDERS_BY_CLASS = {
    "AnthropicLlm": "anthropic",
    "AzureOpenAIResponsesLlm": "azure",
    "Claude": "vertex_ai",
    "OCIGenAILlm": "oracle_cloud",
    "OpenAILlm": "openai",
    "OpenAIResponsesLlm": "openai",
}
# In the name of a model of any class, these name its provider. Others may name only its maker.
_HOST_PREFIXES = ("azure", "bedrock", "gemini", "vertex_ai", "xai")
_GEMINI = "google.adk.models.google_llm"
# Gemini's reasons for giving up on an answer that it has begun.
_BREAKS = ("LANGUAGE", "OTHER")
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")


class _Generation(ModelObserver):
    """The responses to one request. Each that has usage repeats the whole call's so far."""

    _last: Any = None

    def __init__(self, parent: Scope, call: FunctionCall, request: Any) -> None:
        llm = call.instance
        model = request.model or llm.model
        # A model that hands a request on may leave its own name in it.
        if isinstance(parent, ModelCall) and model == parent.name and kinds_of(llm) == ["BaseLlm"]:
            model = llm.model
        self._is_gemini = getattr(call.function, "__module__", None) == _GEMINI
        provider = provider_of(llm, model or "", makes_client=self._is_gemini)
        # LiteLLM's answers drop the provider and may add a date. All calls must share one name.
        self._prefix = f"{provider}/" if "LiteLlm" in kinds_of(llm) else ""
        super().__init__(
            parent,
            model and model.removeprefix(self._prefix),
            provider,
            request.contents,
            system=field(request.config, "system_instruction"),
            operation="generate_content",
            max_tokens=field(request.config, "max_output_tokens") or _own_limit(llm),
            tools=field(request.config, "tools"),
        )
        self._streaming = bool(call.argument(1, "stream"))
        self._parts: list[Any] = []
        self._chunks: list[Any] = []
        self._reason: str | None = None

    def on_item(self, item: Any) -> None:
        self.usage = usage_of(item.usage_metadata) or self.usage
        if self.usage and (written := field(item, "cache_creation_token_count")):
            self.usage = replace(self.usage, cache_write_tokens=written)
        answered = (field(item, "model_version") or "").removeprefix(self._prefix)
        if answered and not (self._prefix and self.scope.name in spellings("", answered)):
            self.model = answered
        self._last, self._reason = item, code_of(item.finish_reason) or self._reason
        (self._chunks if item.partial else self._parts).extend(field(item.content, "parts") or ())
        # ADK runs the tools that an answer asks for before it reads on, so don't wait for the end.
        is_whole = not self._streaming or (item.usage_metadata and item.finish_reason)
        if is_whole and not item.partial:
            self.on_return(None)

    def on_leave(self) -> None:
        super().on_leave() if self._last.partial else self.on_return(None)

    def on_return(self, result: Any) -> None:
        if self.scope.outcome not in (None, Outcome.CANCELLED):
            return
        failure, reason = self._last and failure_in(self._last), self._reason
        reply = {"role": "model", "parts": self._parts or self._chunks}
        # Gemini ends each stream with a reason. Other models at least end with the whole reply.
        is_unfinished = self._chunks and not reason and (self._is_gemini or self._last.partial)
        self.answer(
            [reply],
            [reason.lower()] if reason else (),
            blocked=field(failure, "type"),
            broke_off=bool(is_unfinished) or reason in _BREAKS,
        )
        if (frame := Frame.around(self.scope)) is not None:
            frame.reply = text_of(reply)
            if failure:
                frame.event, frame.was_blocked = None, True  # a callback may yet answer for it


def _own_limit(llm: Any) -> object:
    options = field(llm, "_additional_args") or llm
    return field(options, "max_completion_tokens", "max_tokens")


@ADK.observe(
    "google.adk.models.base_llm:BaseLlm.generate_content_async",
    kind=async_stream,
    in_subclasses=True,
    lost="ADK's model calls are not recorded or budgeted",
)
def _generate(call: FunctionCall) -> _Generation | None:
    if (parent := current_or_late()) is None or not (request := call.argument(0, "llm_request")):
        return None
    return _Generation(parent, call, request)


def provider_of(llm: Any, model: str, *, makes_client: bool = False) -> str | None:
    """Only the client knows all the ways to choose Vertex, but making one looks for credentials.

    So it is asked only if ADK `makes_client` in this call anyway.
    """
    if makes_client:
        with suppress(Exception):  # ADK raises it again
            return "vertex_ai" if code_of(llm._api_backend) == "VERTEX_AI" else "gemini"
    kinds = kinds_of(llm)
    if known := next(filter(None, map(_PROVIDERS_BY_CLASS.get, kinds)), None):
        return known
    prefix, slash, _ = model.partition("/")
    if slash and prefix == "projects":
        return "vertex_ai"
    if slash and ("LiteLlm" in kinds or prefix in _HOST_PREFIXES):
        return prefix
    if "Gemini" in kinds or model.startswith("gemini"):
        switch = next((os.environ[name] for name in _VERTEX_SWITCHES if name in os.environ), "")
        return "vertex_ai" if switch.lower() in ("1", "true") else "gemini"
    return None
