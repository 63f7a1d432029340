"""A person's decision on a tool call."""

import time
from contextvars import ContextVar
from typing import TYPE_CHECKING

from chainslo._export import process
from chainslo._export.span import Span, Value, new_span_id
from chainslo._judging.vocabulary import ApprovalOrigin, Attribute, Kind
from chainslo._tracker.content import UNKNOWN, as_text, digest, parsed_arguments

if TYPE_CHECKING:
    from chainslo._tracker.scope import Scope

_KEPT_NANOSECONDS = 60 * 10**9

# A list, so that a run in a copy of this context empties it here too.
_before_run: ContextVar[list[Span] | None] = ContextVar("chainslo_approvals", default=None)


def approval_span(tool: str, arguments: object, approved: bool, origin: ApprovalOrigin) -> Span:
    attributes: dict[str, Value] = {
        Attribute.KIND: Kind.APPROVAL,
        Attribute.TOOL_NAME: tool,
        Attribute.APPROVED: approved,
        Attribute.APPROVAL_ORIGIN: origin,
    }
    now = time.time_ns()
    span = Span(f"approval {tool}", new_span_id(), 0, now, now, attributes, content={})
    if arguments is not UNKNOWN:
        if request := digest(tool, parsed_arguments(arguments)):
            span.digests = {Attribute.FINGERPRINT: (request, b"")}
        if process.exporter is not None and process.exporter.settings.capture_content:
            span.content = {Attribute.TOOL_ARGUMENTS: as_text(arguments)}
    return span


def add_to(scope: "Scope", span: Span) -> None:
    span.parent_id = scope.as_parent.span_id
    if scope.path:
        span.attributes[Attribute.STEP] = scope.path
    with scope.attempt.lock:
        scope.attempt.emit(span)


def record_approval(
    scope: "Scope | None", tool: str, arguments: object, approved: bool, call_id: str | None
) -> None:
    """For adapters. `arguments` are as approved, after any edit. It may be recorded twice."""
    if scope is not None:
        span = approval_span(tool, arguments, approved, ApprovalOrigin.FRAMEWORK)
        span.attributes[Attribute.TOOL_CALL_ID] = call_id or ""
        add_to(scope, span)


def keep_for_next_run(span: Span) -> None:
    _before_run.set([*_fresh(), span])


def take_up_kept(run: "Scope") -> None:
    if kept := _before_run.get():
        for span in _fresh():
            add_to(run, span)
        kept.clear()


def _fresh() -> list[Span]:
    oldest = time.time_ns() - _KEPT_NANOSECONDS
    return [span for span in _before_run.get() or () if span.start > oldest]
