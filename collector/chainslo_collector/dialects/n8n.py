"""n8n: a span for each execution of a workflow, and one for each node. It reports no usage."""

from typing import Any

from chainslo._judging.spans import CONTINUES, Columns
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo_collector.dialects import genai
from chainslo_collector.dialects.producer import AGENT, STEP, producer
from chainslo_collector.dialects.status import CANCELLED, WAITING, SpanStatus

SCOPE = "n8n-workflow"

_N8N = producer(genai.SOURCE, "n8n")
# Its span's own status is OK for both.
_NOT_DONE = {"waiting": WAITING, "canceled": CANCELLED}


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    get = attributes.get
    if span.name == "node.execute":
        return _N8N.scope(span, attributes, STEP, get("n8n.node.name"))
    if span.name != "workflow.execute":
        return genai.read(span, attributes, scope, _N8N)
    state = as_name(get("n8n.execution.status"))
    status = _NOT_DONE.get(state)
    if state in ("error", "crashed"):
        status = SpanStatus(Outcome.FAILED.value, as_name(get("n8n.execution.error_type")) or state)
    attributes[Attribute.CONVERSATION_ID] = as_name(get("n8n.execution.id"))
    is_resume = any(a.key == "n8n.continuation.reason" for to in span.links for a in to.attributes)
    return _N8N.scope(
        span,
        attributes,
        AGENT,
        get("n8n.workflow.name"),
        status=status,
        said={CONTINUES: True} if is_resume else None,
    )
