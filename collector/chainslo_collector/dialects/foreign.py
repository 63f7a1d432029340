"""Spans from every other producer: chooses the dialect, and sees that no content is stored."""

from collections.abc import Callable
from typing import Any

from chainslo_collector.attributes import Attributes
from chainslo_collector.dialects import (
    adk,
    agent_framework,
    content,
    genai,
    openinference,
    openllmetry,
    pydantic_ai,
)
from chainslo_collector.dialects.reading import Reading

Dialect = Callable[[Any, Attributes, str], Reading]

_BY_SCOPE: dict[str, Dialect] = {
    "agent_framework": agent_framework.read,
    "gcp.vertex.agent": adk.read,
    "pydantic-ai": pydantic_ai.read,
    openllmetry.LANGCHAIN_SCOPE: openllmetry.read,
}


def read(span: Any, attributes: Attributes, scope: str, *, store_content: bool) -> Reading:
    """Read a span, leaving in `attributes` only what should be stored beside its columns."""
    if openinference.KIND in attributes:
        reading = openinference.read(span, attributes, scope)
    elif openllmetry.KIND in attributes or openllmetry.REQUEST_TYPE in attributes:
        reading = openllmetry.read(span, attributes, scope)
    else:
        reading = _BY_SCOPE.get(scope, genai.read)(span, attributes, scope)
    if store_content:
        content.add_error_message(span, attributes)
    else:
        content.drop(attributes)
    return reading
