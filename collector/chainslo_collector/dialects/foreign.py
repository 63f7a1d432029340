"""Spans from every other producer: chooses the dialect, and sees that no content is stored."""

from collections.abc import Callable
from typing import Any

from chainslo._judging.spans import Columns
from chainslo._judging.values import Attributes
from chainslo_collector.dialects import (
    adk,
    agent_framework,
    content,
    genai,
    managed_agents,
    n8n,
    openinference,
    openllmetry,
    pydantic_ai,
    strands,
    vercel,
)

Dialect = Callable[[Any, Attributes, str], Columns]

_BY_SCOPE: dict[str, Dialect] = {
    "agent_framework": agent_framework.read,
    "gcp.vertex.agent": adk.read,
    "openinference.instrumentation.google_adk": adk.read,
    "pydantic-ai": pydantic_ai.read,
    openllmetry.LANGCHAIN_SCOPE: openllmetry.read,
    managed_agents.SCOPE: managed_agents.read,
    n8n.SCOPE: n8n.read,
    strands.SCOPE: strands.read,
}


def read(
    span: Any, attributes: Attributes, scope: str, store_content: bool
) -> tuple[Columns, Attributes]:
    """Return a span's columns, and the attributes to store beside them."""
    if openinference.KIND in attributes:
        columns = openinference.read(span, attributes, scope)
    elif openllmetry.KIND in attributes or openllmetry.REQUEST_TYPE in attributes:
        columns = openllmetry.read(span, attributes, scope)
    elif vercel.OPERATION in attributes:
        columns = vercel.read(span, attributes)
    else:
        columns = _BY_SCOPE.get(scope, genai.read)(span, attributes, scope)
    if store_content:
        return columns, content.with_error_message(span, attributes)
    return columns, content.without_content(attributes)
