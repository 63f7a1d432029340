"""Strands Agents, as on AWS AgentCore: GenAI conventions, with results and endings in events."""

import re
from typing import Any

from chainslo._judging.spans import DECIDES, STATUS_ERROR, Columns
from chainslo._judging.values import Attributes, as_count, as_name
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo_collector.dialects import genai, replies
from chainslo_collector.dialects.fingerprints import parsed
from chainslo_collector.dialects.producer import AGENT, producer
from chainslo_collector.dialects.status import CANCELLED, LIMITED, WAITING, SpanStatus
from chainslo_collector.dialects.usage import INPUT_KEYS

SCOPE = "strands.telemetry.tracer"

_STRANDS = producer(genai.SOURCE, "strands")
_ENDINGS = {"interrupt": WAITING, "cancelled": CANCELLED}
_BEDROCK_MODEL = re.compile(r"arn:aws|(\w+\.)?(amazon|anthropic|cohere|meta|mistral|openai)\.")
_CACHED = ("gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_write_input_tokens")


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    operation = attributes.get(Attribute.OPERATION)
    if "session.id" in attributes:
        attributes.setdefault(Attribute.CONVERSATION_ID, attributes["session.id"])
    if operation == "chat":
        return _model_call(span, attributes)
    if operation == "execute_tool":
        return _tool_call(span, attributes)
    if operation in ("invoke_agent", "invoke_graph", "invoke_swarm"):
        return _agent(span, attributes)
    return genai.read(span, attributes, scope, _STRANDS)


def _said(span: Any, event_name: str, key: str) -> str | None:
    values = (a for e in span.events if e.name == event_name for a in e.attributes if a.key == key)
    return next((each.value.string_value for each in values), None)


def _agent(span: Any, attributes: Attributes) -> Columns:
    # Its counts take in the agent's earlier invocations.
    for key in INPUT_KEYS:
        attributes.pop(key, None)
    reason = as_name(_said(span, "gen_ai.choice", "finish_reason"))
    status, said = _ENDINGS.get(reason), None
    if reason.startswith("limit_"):
        status, said = LIMITED, {"cap": reason, DECIDES: True}
    elif "strands.cancellation.type" in attributes:
        status = CANCELLED
    name = attributes.pop(Attribute.AGENT_NAME, None)
    name = "agent" if name in (None, "Strands Agents") else name
    return _STRANDS.scope(span, attributes, AGENT, name, entry_point=True, status=status, said=said)


def _model_call(span: Any, attributes: Attributes) -> Columns:
    def count(key: str) -> int:
        return as_count(attributes.get(key)) or 0

    # It gives its own name as the provider.
    is_bedrock = _BEDROCK_MODEL.match(as_name(attributes.get(Attribute.REQUEST_MODEL)))
    attributes.pop("gen_ai.system", None)
    attributes[Attribute.PROVIDER] = "aws.bedrock" if is_bedrock else ""
    # Bedrock counts the cached tokens beside the input. The total tells.
    inputs, cached = count(Attribute.INPUT_TOKENS), sum(map(count, _CACHED))
    if cached and count("gen_ai.usage.total_tokens") >= inputs + cached + count(
        Attribute.OUTPUT_TOKENS
    ):
        attributes[Attribute.INPUT_TOKENS] = inputs + cached
    parts = parsed(_said(span, "gen_ai.choice", "message"))
    reply = replies.of_parts(parts) if isinstance(parts, list) else replies.NOT_SHOWN
    return genai.model_call(span, attributes, _STRANDS, reply=reply)


def _tool_call(span: Any, attributes: Attributes) -> Columns:
    state, status = attributes.get("gen_ai.tool.status"), None
    if span.status.code != STATUS_ERROR and state != "success":
        status = SpanStatus(Outcome.FAILED.value, "TOOL_ERROR") if state else WAITING
    given, result = (
        _said(span, "gen_ai.tool.message", "content"),
        _said(span, "gen_ai.choice", "message"),
    )
    name = as_name(attributes.pop(Attribute.TOOL_NAME, None))
    return _STRANDS.tool(
        span, attributes, name, given, parsed(result, 0, "text") or result, "", status
    )
