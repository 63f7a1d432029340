"""Pydantic AI: the GenAI conventions, and a span for each model that a fallback gave up on."""

from typing import Any

from chainslo._judging.spans import Columns, Flag
from chainslo._judging.values import Attributes
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects import genai
from chainslo_collector.dialects.producer import AGENT, producer

_PYDANTIC_AI = producer(genai.SOURCE, "pydantic-ai")


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    by = _PYDANTIC_AI
    if span.name.startswith("model request attempt "):
        return genai.model_call(span, attributes, by, flags=Flag.SIDE_CALL.value)
    if attributes.get(Attribute.OPERATION) == "invoke_agent":
        name = genai.agent_name(span, attributes)
        return by.scope(span, attributes, AGENT, name, entry_point=True)
    # Calls name their agent, and a run's first call is the outermost agent's.
    if Attribute.AGENT_NAME in attributes:
        attributes.setdefault(genai.WORKFLOW_NAME, attributes[Attribute.AGENT_NAME])
    return genai.read(span, attributes, scope, by)
