"""Marks other instrumentations' spans of work that a run records itself, lest it count twice."""

import re
import weakref
from typing import Any

from chainslo._frameworks.supported import OPENTELEMETRY
from chainslo._judging.vocabulary import Attribute, Kind
from chainslo._tracker import FunctionCall, current_or_late

_LOST = "a run that another instrumentation also sends counts twice"
_OF_WHAT_WE_RECORD = re.compile(
    r"gcp\.vertex\.agent|anthropic.*|com\.anthropic\.sdk.*"
    r"|pydantic-ai|agent_framework.*|autogen.*|semantic_kernel\..*|logfire\.openai.*"
    r"|open(inference|telemetry)\.instrumentation\."
    r"(langchain|crewai|google_adk|openai(_v2|_agents)?|autogen(_agentchat)?|anthropic"
    r"|google_genai|bedrock|litellm)(\..*)?"
)
_copies: weakref.WeakSet[Any] = weakref.WeakSet()


@OPENTELEMETRY.after("opentelemetry.sdk.trace:Span.start", lost=_LOST)
def _note_start(call: FunctionCall, result: None) -> None:
    scope = call.instance.instrumentation_scope
    if current_or_late() is not None and scope and _OF_WHAT_WE_RECORD.fullmatch(scope.name):
        _copies.add(call.instance)


@OPENTELEMETRY.before("opentelemetry.sdk.trace:Span.end", lost=_LOST)
def _mark(call: FunctionCall) -> None:
    """Only now, since a span with too many attributes drops its oldest."""
    if call.instance in _copies and call.instance.is_recording():
        call.instance.set_attribute(Attribute.KIND, Kind.COPY.value)
