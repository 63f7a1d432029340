"""Google ADK's own tracing: the GenAI conventions, and the spans of its first schema."""

from typing import Any

from chainslo._judging.spans import Columns
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects import genai, replies
from chainslo_collector.dialects.fingerprints import parsed
from chainslo_collector.dialects.producer import RUNNER, Producer, producer
from chainslo_collector.dialects.status import CANCELLED, WAITING

# It sums up parallel tool calls, each of which has a span of its own.
_MERGED_TOOLS = "execute_tool (merged)"
_ADK = producer(genai.SOURCE, "adk")
_CONTENT_OFF = ("{}", "{}")
# ADK words these as errors, though the tool has not run.
_NOT_RUN = {
    "This tool call requires confirmation, please approve or reject.": WAITING,
    "This tool call is rejected.": CANCELLED,
}


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    name = span.name
    if name == _MERGED_TOOLS:
        return _ADK.other(span, attributes)
    if name == "invocation":
        return _ADK.scope(span, attributes, RUNNER, name, entry_point=True)
    if name == "call_llm":
        # A call that raised has no attributes.
        parts = parsed(attributes.get("gcp.vertex.agent.llm_response"), "content", "parts")
        reply = replies.of_parts(parts) if isinstance(parts, list) else replies.NOT_SHOWN
        return genai.model_call(span, attributes, _ADK, reply=reply)
    get = attributes.get
    if "gcp.vertex.agent.tool_call_args" in attributes:
        shown = get("gcp.vertex.agent.tool_call_args"), get("gcp.vertex.agent.tool_response", "{}")
        given, result = (None, None) if shown == _CONTENT_OFF else shown
    elif get(Attribute.OPERATION) == "execute_tool":
        given, result = get(Attribute.TOOL_ARGUMENTS), get(Attribute.TOOL_RESULT)
    else:
        return genai.read(span, attributes, scope, _ADK)
    tool = as_name(attributes.pop(Attribute.TOOL_NAME, name))
    return tool_call(span, attributes, _ADK, tool, given, result)


def tool_call(
    span: Any, attributes: Attributes, by: Producer, name: str, given: object, result: object
) -> Columns:
    is_short = not isinstance(result, str) or len(result) < 100
    status = _NOT_RUN.get(as_name(parsed(result, "error"))) if is_short else None
    return by.tool(span, attributes, name, given, result, "", status)
