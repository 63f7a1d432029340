"""Model calls, seen at each model class, so that fallbacks and compaction are counted too."""

import os
from dataclasses import replace
from typing import Any

from chainslo._frameworks.adk.events import code_of, failure_in
from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.structure import kinds_of
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import ADK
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
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")


class _Generation(ModelObserver):
    """The responses to one request. Each that has usage repeats the whole call's so far."""

    _last: Any = None

    def __init__(self, parent: Scope, llm: Any, request: Any, *, streaming: bool) -> None:
        model = request.model or llm.model
        # A model that hands a request on may leave its own name in it.
        if isinstance(parent, ModelCall) and model == parent.name and kinds_of(llm) == ["BaseLlm"]:
            model = llm.model
        provider, system = _provider(llm, model or ""), field(request.config, "system_instruction")
        super().__init__(
            parent, model, provider, request.contents, system=system, operation="generate_content"
        )
        self._streaming = streaming
        self._parts: list[Any] = []
        self._chunks: list[Any] = []

    def on_item(self, item: Any) -> None:
        self.usage = usage_of(item.usage_metadata) or self.usage
        if self.usage and (written := field(item, "cache_creation_token_count")):
            self.usage = replace(self.usage, cache_write_tokens=written)
        self.model, self._last = item.model_version or self.model, item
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
        failure = self._last and failure_in(self._last)
        reason = code_of(field(self._last, "finish_reason"))
        reply = {"role": "model", "parts": self._parts or self._chunks}
        self.answer([reply], [reason.lower()] if reason else (), blocked=field(failure, "type"))
        if failure and (frame := Frame.around(self.scope)) is not None:
            frame.event, frame.was_blocked = None, True  # a callback may yet answer in its place


@ADK.observe(
    "google.adk.models.base_llm:BaseLlm.generate_content_async",
    kind=async_stream,
    in_subclasses=True,
    lost="ADK's model calls are not recorded or budgeted",
)
def _generate(call: FunctionCall) -> _Generation | None:
    if (parent := current_or_late()) is None or not (request := call.argument(0, "llm_request")):
        return None
    return _Generation(parent, call.instance, request, streaming=bool(call.argument(1, "stream")))


def _provider(llm: Any, model: str) -> str | None:
    kinds = kinds_of(llm)
    if known := next(filter(None, map(_PROVIDERS_BY_CLASS.get, kinds)), None):
        return known
    prefix, slash, _ = model.partition("/")
    if slash and prefix == "projects":
        return "vertex_ai"
    if slash and ("LiteLlm" in kinds or prefix in _HOST_PREFIXES):
        return prefix
    if "Gemini" in kinds or model.startswith("gemini"):
        # Not from the model's client: reading that makes one, which may look for credentials.
        switch = next((os.environ[name] for name in _VERTEX_SWITCHES if name in os.environ), "")
        return "vertex_ai" if switch.lower() in ("1", "true") else "gemini"
    return None
