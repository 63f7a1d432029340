"""Anthropic's managed agents: the GenAI conventions, with a span for each turn of a session."""

from typing import Any

from chainslo._judging.spans import DECIDES, Columns
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo_collector.dialects import genai
from chainslo_collector.dialects.producer import AGENT, STEP, producer
from chainslo_collector.dialects.status import CANCELLED, LIMITED, WAITING, SpanStatus

SCOPE = "com.anthropic.claude-platform"

_MANAGED = producer(genai.SOURCE, "managed-agents")
_FAILED = Outcome.FAILED.value
_GRADES = {
    "max_iterations_reached": LIMITED,
    "failed": SpanStatus(_FAILED, "outcome_evaluation_failed"),
    "interrupted": CANCELLED,
}


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    get = attributes.get
    if "anthropic.session.id" in attributes:  # Its own conversation id is only a thread's.
        attributes[Attribute.CONVERSATION_ID] = attributes["anthropic.session.id"]
    if span.name == "anthropic.session.turn":
        return _turn(span, attributes)
    if span.name == "anthropic.session.outcome_evaluation":
        grade = as_name(get("anthropic.session.outcome_evaluation.result"))
        said = {DECIDES: True, "cap": "max_iterations" if _GRADES.get(grade) is LIMITED else ""}
        return _MANAGED.scope(
            span, attributes, STEP, "outcome_evaluation", status=_GRADES.get(grade), said=said
        )
    if "anthropic.tool_result.content" in attributes:
        attributes.setdefault(Attribute.TOOL_RESULT, get("anthropic.tool_result.content"))
    attributes.setdefault(Attribute.PROVIDER, "anthropic")
    return genai.read(span, attributes, scope, _MANAGED)


def _turn(span: Any, attributes: Attributes) -> Columns:
    reason = as_name(attributes.get("anthropic.session.turn.stop_reason"))
    error, status, said = as_name(attributes.get(Attribute.ERROR_TYPE)), None, None
    if reason == "requires_action":
        status = WAITING
    elif reason == "budget_reached":
        status, said = LIMITED, {"cap": reason}
    elif reason in ("retries_exhausted", "refusal"):
        status = SpanStatus(_FAILED, error or reason)
    elif not (span.status.code or error):  # An interrupt gives `end_turn` too, with no status.
        status = CANCELLED
    name = attributes.pop(Attribute.AGENT_NAME, None) or "agent"
    return _MANAGED.scope(span, attributes, AGENT, name, entry_point=True, status=status, said=said)
