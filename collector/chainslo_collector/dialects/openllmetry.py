"""OpenLLMetry: the GenAI conventions, with Traceloop's decorators and LangChain's metadata."""

from typing import Any

from chainslo._judging.vocabulary import Attribute
from chainslo_collector.attributes import Attributes, as_name
from chainslo_collector.dialects import genai, langchain
from chainslo_collector.dialects.columns import Columns
from chainslo_collector.dialects.fingerprints import fingerprint, flattened_fingerprint, parsed
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import AGENT, STEP, Producer, producer

KIND = "traceloop.span.kind"
REQUEST_TYPE = "llm.request.type"
LANGCHAIN_SCOPE = "opentelemetry.instrumentation.langchain"

_SOURCE = "openllmetry"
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
        return langchain.runnable(span, attributes, by, name, properties, within)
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
    repeat = flattened_fingerprint(span, name, attributes, "gen_ai.prompt.", "gen_ai.completion.")
    return genai.model_call(span, attributes, by, repeat, within)


def _tool_call(span: Any, attributes: Attributes, by: Producer, name: str, within: str) -> Columns:
    # Under LangChain both come wrapped, beside ids that differ on every call.
    given = attributes.get("traceloop.entity.input")
    result = attributes.get("traceloop.entity.output")
    repeat = fingerprint(
        span,
        name,
        parsed(given, "input_str") or given,
        parsed(result, "output", "kwargs", "content") or parsed(result, "output") or result,
    )
    return by.tool(span, attributes, name, repeat, within)
