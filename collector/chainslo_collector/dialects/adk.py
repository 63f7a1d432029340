"""Google ADK's own tracing: the GenAI conventions, and the spans of its first schema."""

from typing import Any

from chainslo._judging.vocabulary import Attribute
from chainslo_collector.attributes import Attributes, as_name
from chainslo_collector.dialects import genai
from chainslo_collector.dialects.columns import Columns
from chainslo_collector.dialects.fingerprints import fingerprint
from chainslo_collector.dialects.producer import RUNNER, producer

# It sums up parallel tool calls, each of which has a span of its own.
_MERGED_TOOLS = "execute_tool (merged)"
_ADK = producer(genai.SOURCE, "adk")
_CONTENT_OFF = ("{}", "{}")


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    name = span.name
    if name == _MERGED_TOOLS:
        return _ADK.other(span, attributes)
    if name == "invocation":
        return _ADK.scope(span, attributes, RUNNER, name, entry_point=True)
    if name == "call_llm":
        # A call that raised has no attributes.
        return genai.model_call(span, attributes, _ADK)
    if "gcp.vertex.agent.tool_call_args" in attributes:
        tool = as_name(attributes.pop(Attribute.TOOL_NAME, name))
        arguments = attributes["gcp.vertex.agent.tool_call_args"]
        result = attributes.get("gcp.vertex.agent.tool_response", "{}")
        known = (arguments, result) != _CONTENT_OFF
        repeat = fingerprint(span, tool, arguments, result) if known else 0
        return _ADK.tool(span, attributes, tool, repeat)
    return genai.read(span, attributes, scope, _ADK)
