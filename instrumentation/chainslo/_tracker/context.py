"""Which scope the running code is in. It is apart from OpenTelemetry's context on purpose."""

import time
from contextvars import ContextVar

from chainslo._judging.vocabulary import Kind
from chainslo._tracker.scope import Scope

# A worker thread that began in a run may serve others for days; it must not bill them to that run.
_LATE_NANOSECONDS = 600 * 10**9

ambient: ContextVar[Scope | None] = ContextVar("chainslo", default=None)
"""The scope last entered. It may have ended: callbacks cannot always reset what they set."""


def current() -> Scope | None:
    """The innermost open scope of an open attempt, or of a chain that has outlived its attempt."""
    scope = ambient.get()
    if scope is None or scope.attempt.is_inherited:
        return None
    if scope.attempt.ended and not any(s.is_chain and not s.conclusion for s in scope.lineage()):
        return None
    return _innermost_open(scope)


def current_or_late() -> Scope | None:
    """Like `current()`, but also for work that began before its run ended, or is its remains."""
    scope = ambient.get()
    if scope is None or not scope.attempt.ended or scope.attempt.is_inherited:
        return current()
    if (going := _innermost_open(scope)) is not None:
        return going
    *_, root = scope.lineage()
    if not scope.attempt.has_remains or time.time_ns() - root.ended_at > _LATE_NANOSECONDS:
        return None
    while scope.kind in (Kind.MODEL, Kind.TOOL) and scope.parent:
        scope = scope.parent
    return scope


def _innermost_open(scope: Scope | None) -> Scope | None:
    while scope is not None and scope.conclusion is not None:
        scope = scope.parent
    return scope
