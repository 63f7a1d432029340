"""The run tracker: it decides how each attempt ended, from what the adapters tell it."""

from chainslo._export import process
from chainslo._judging.endings import is_block
from chainslo._tracker.calls import ModelCall, ToolCall
from chainslo._tracker.content import UNKNOWN
from chainslo._tracker.context import ambient, current, current_or_late, inside
from chainslo._tracker.invocation import Invocation
from chainslo._tracker.observer import Call, Observer, Visitor
from chainslo._tracker.scope import Scope, Step
from chainslo._tracker.verdict import Failure, Meaning
from chainslo._usage import Usage

__all__ = [
    "UNKNOWN",
    "Call",
    "Failure",
    "Invocation",
    "Meaning",
    "ModelCall",
    "Observer",
    "Scope",
    "Step",
    "ToolCall",
    "Usage",
    "Visitor",
    "ambient",
    "current",
    "current_or_late",
    "inside",
    "is_block",
    "is_enabled",
]


def is_enabled() -> bool:
    """False after `uninstrument()`, when a wrapper that could not be removed must do nothing."""
    return process.exporter is not None
