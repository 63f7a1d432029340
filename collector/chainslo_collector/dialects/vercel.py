"""The Vercel AI SDK: a span for each call of one of its functions, and one for each request."""

from typing import Any

from chainslo._judging.spans import Columns, Flag
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects import genai
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import AGENT, producer

OPERATION = "ai.operationId"

_VERCEL = producer(genai.SOURCE, "vercel-ai")
_FUNCTIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")
_CONVENTIONAL = {
    "ai.model.id": Attribute.REQUEST_MODEL,
    "ai.usage.tokens": Attribute.INPUT_TOKENS,
    "ai.usage.inputTokens": Attribute.INPUT_TOKENS,
    "ai.usage.outputTokens": Attribute.OUTPUT_TOKENS,
}


def read(span: Any, attributes: Attributes) -> Columns:
    operation, get = as_name(attributes[OPERATION]), attributes.get
    name = get("ai.telemetry.functionId")
    if operation in _FUNCTIONS:
        return _VERCEL.scope(span, attributes, AGENT, name or "agent", entry_point=True)
    if operation == "ai.toolCall":
        given, result = get("ai.toolCall.args"), get("ai.toolCall.result")
        return _VERCEL.tool(span, attributes, as_name(get("ai.toolCall.name")), given, result)
    if not operation.endswith((".doGenerate", ".doStream", ".doEmbed")):
        return _VERCEL.other(span, attributes)
    for own, conventional in _CONVENTIONAL.items():
        if own in attributes:
            attributes.setdefault(conventional, attributes[own])
    # As in `openai.responses`, and `content-filter`.
    attributes[Attribute.PROVIDER] = as_name(get("ai.model.provider")).rsplit(".", 1)[0]
    if reason := as_name(get("ai.response.finishReason")):
        attributes[Attribute.FINISH_REASONS] = [reason.replace("-", "_")]
    flags = Flag.EMBEDDING.value if operation.endswith(".doEmbed") else 0
    return genai.model_call(span, attributes, _VERCEL, within=chain_name(name), flags=flags)
