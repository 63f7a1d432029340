"""The OpenTelemetry GenAI conventions, in their present and earlier spellings."""

from typing import Any

from chainslo._judging.spans import Columns, Flag
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects.fingerprints import fingerprint, first, newest_parts, parsed
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import (
    AGENT,
    GROUP,
    STEP,
    Producer,
    producer,
)
from chainslo_collector.dialects.replies import NOT_SHOWN, Reply, of_messages
from chainslo_collector.dialects.usage import genai_usage

SOURCE = "genai"
WORKFLOW_NAME = "gen_ai.workflow.name"
MODEL_OPERATIONS = frozenset(
    {"chat", "embeddings", "generate_content", "responses", "text_completion"}
)

# These are read for most spans, and a class attribute is slow to look up.
_AGENT_NAME = Attribute.AGENT_NAME
_CHAIN = Attribute.CHAIN
_FINISH_REASONS = Attribute.FINISH_REASONS
_INPUT_MESSAGES = Attribute.INPUT_MESSAGES
_OPERATION = Attribute.OPERATION
_OUTPUT_MESSAGES = Attribute.OUTPUT_MESSAGES
_PROVIDER = Attribute.PROVIDER
_REQUEST_MODEL = Attribute.REQUEST_MODEL
_RESPONSE_MODEL = Attribute.RESPONSE_MODEL
_TOOL_ARGUMENTS = Attribute.TOOL_ARGUMENTS
_TOOL_NAME = Attribute.TOOL_NAME
_TOOL_RESULT = Attribute.TOOL_RESULT

_PLAIN = producer(SOURCE)


def read(span: Any, attributes: Attributes, scope: str, by: Producer = _PLAIN) -> Columns:
    operation = attributes.get(_OPERATION)
    if type(operation) is not str:
        # The first conventions had no operation.
        operation = "chat" if _REQUEST_MODEL in attributes else ""
    within = ""
    if WORKFLOW_NAME in attributes or _CHAIN in attributes:
        within = chain_name(attributes.get(_CHAIN) or attributes.get(WORKFLOW_NAME))
    if operation in MODEL_OPERATIONS:
        return model_call(span, attributes, by, 0, within)
    if operation == "execute_tool":
        name = as_name(attributes.pop(_TOOL_NAME, None) or _target(span, attributes))
        given, result = attributes.get(_TOOL_ARGUMENTS), attributes.get(_TOOL_RESULT)
        return by.tool(span, attributes, name, given, result, within)
    if operation == "invoke_agent":
        return by.scope(span, attributes, AGENT, agent_name(span, attributes))
    if operation == "invoke_workflow":
        workflow = attributes.pop(WORKFLOW_NAME, None) or agent_name(span, attributes)
        nested = attributes.get("gen_ai.workflow.nested") is True
        return by.scope(span, attributes, AGENT, workflow, entry_point=not nested)
    if operation == "invoke_runner":
        return by.scope(span, attributes, GROUP, agent_name(span, attributes), entry_point=True)
    if operation in ("invoke_node", "execute_task"):
        return by.scope(span, attributes, STEP, _target(span, attributes), within=within)
    return by.other(span, attributes)


def agent_name(span: Any, attributes: Attributes) -> object:
    return attributes.pop(_AGENT_NAME, None) or _target(span, attributes)


def model_call(
    span: Any,
    attributes: Attributes,
    by: Producer,
    repeat: int = 0,
    within: str = "",
    flags: int = 0,
    reply: Reply = NOT_SHOWN,
) -> Columns:
    """Pass the fingerprint and the reply if the messages are not where the conventions say."""
    take, get = attributes.pop, attributes.get
    name = as_name(take(_RESPONSE_MODEL, None) or get(_REQUEST_MODEL))
    if _INPUT_MESSAGES in attributes:
        repeat = fingerprint(
            span,
            name,
            newest_parts(get(_INPUT_MESSAGES)),
            get(Attribute.SYSTEM_INSTRUCTIONS) or parsed(get(_INPUT_MESSAGES), 0),
            newest_parts(get(_OUTPUT_MESSAGES)),
        )
    provider = take(_PROVIDER, None) or take("gen_ai.system", None)
    reasons = get(_FINISH_REASONS)
    reason = first(reasons) if reasons else None
    if _OUTPUT_MESSAGES in attributes and reply is NOT_SHOWN:
        reply = of_messages(attributes[_OUTPUT_MESSAGES])
    if get(_OPERATION) == "embeddings":
        flags |= Flag.EMBEDDING.value
    return by.model(
        span,
        attributes,
        name,
        provider,
        genai_usage(attributes),
        repeat,
        reason,
        reply,
        within,
        flags,
    )


def _target(span: Any, attributes: Attributes) -> str:
    """A span is named `OPERATION TARGET`."""
    return as_name(span.name).removeprefix(as_name(attributes.get(_OPERATION))).strip()
