"""OpenLLMetry: the GenAI conventions, with Traceloop's decorators and LangChain's metadata."""

from typing import Any

from chainslo._judging.spans import Columns, Flag
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects import genai, langchain, replies
from chainslo_collector.dialects.fingerprints import (
    flattened_fingerprint,
    flattened_messages,
    parsed,
)
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import AGENT, STEP, Producer, producer

KIND = "traceloop.span.kind"
REQUEST_TYPE = "llm.request.type"
LANGCHAIN_SCOPE = "opentelemetry.instrumentation.langchain"

_SOURCE = "openllmetry"
_NO_REPLY = ("embedding", "rerank")
_PROPERTY_PREFIX = "traceloop.association.properties."


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    properties = {
        key.removeprefix(_PROPERTY_PREFIX): value
        for key, value in attributes.items()
        if key.startswith(_PROPERTY_PREFIX)
    }
    in_langchain = langchain.apply_metadata(_SOURCE, properties, attributes)
    by = in_langchain if scope == LANGCHAIN_SCOPE else producer(_SOURCE)
    workflow = attributes.get(Attribute.CHAIN) or attributes.get("traceloop.workflow.name")
    within = chain_name(workflow)
    kind, operation = attributes.get(KIND), as_name(attributes.get(Attribute.OPERATION))
    name = as_name(attributes.get("traceloop.entity.name") or span.name)

    if kind == "tool":
        return _tool_call(span, attributes, by, name, within)
    if operation in genai.MODEL_OPERATIONS or REQUEST_TYPE in attributes:
        return _model_call(span, attributes, by, properties, within)
    if scope == LANGCHAIN_SCOPE and kind:
        output = attributes.get("traceloop.entity.output")
        return langchain.runnable(span, attributes, by, name, properties, within, output)
    if scope == LANGCHAIN_SCOPE:
        # These repeat a graph's or a middleware hook's own span, which alone has the metadata.
        return by.other(span, attributes)
    if kind in ("workflow", "agent"):
        return by.scope(span, attributes, AGENT, name, entry_point=kind == "workflow")
    if kind == "task":
        return by.scope(span, attributes, STEP, name, within=within)
    return genai.read(span, attributes, scope, by)


def _model_call(
    span: Any, attributes: Attributes, by: Producer, properties: Attributes, within: str
) -> Columns:
    if attributes.get(Attribute.RESPONSE_MODEL) == "unknown":
        del attributes[Attribute.RESPONSE_MODEL]
    if attributes.get(Attribute.REQUEST_MODEL, "unknown") == "unknown":
        attributes[Attribute.REQUEST_MODEL] = properties.get("ls_model_name")
    if "ls_provider" in properties:
        attributes[Attribute.PROVIDER] = properties["ls_provider"]
    name = as_name(attributes.get(Attribute.REQUEST_MODEL))
    outputs = flattened_messages(attributes, "gen_ai.completion.")
    repeat = flattened_fingerprint(span, name, attributes, "gen_ai.prompt.", outputs)
    flags = Flag.EMBEDDING.value if attributes.get(REQUEST_TYPE) in _NO_REPLY else 0
    reply = replies.of_flattened(outputs) if outputs else replies.NOT_SHOWN
    return genai.model_call(span, attributes, by, repeat, within, flags, reply)


def _tool_call(span: Any, attributes: Attributes, by: Producer, name: str, within: str) -> Columns:
    given = attributes.get("traceloop.entity.input")
    result = attributes.get("traceloop.entity.output")
    if by.framework:
        # Under LangChain both come wrapped, beside ids that differ on every call.
        wrapped = parsed(given)
        given = parsed(wrapped, "inputs") or parsed(wrapped, "input_str") or given
        result = langchain.tool_result(parsed(result, "output"))
    return by.tool(span, attributes, name, given, result, within)
