"""Microsoft Agent Framework: the GenAI conventions, and a span for each workflow executor."""

from typing import Any

from chainslo._judging.spans import Columns
from chainslo._judging.values import Attributes
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects import genai
from chainslo_collector.dialects.producer import AGENT, STEP, producer

_AGENT_FRAMEWORK = producer(genai.SOURCE, "agent-framework")


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    by = _AGENT_FRAMEWORK
    if "executor.id" in attributes:
        return by.scope(span, attributes, STEP, attributes.pop("executor.id"))
    if attributes.get(Attribute.OPERATION) == "invoke_agent":
        name = genai.agent_name(span, attributes)
        return by.scope(span, attributes, AGENT, name, entry_point=True)
    return genai.read(span, attributes, scope, by)
