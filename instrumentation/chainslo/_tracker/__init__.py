"""The run tracker: it decides how each attempt ended, from what the adapters tell it."""

from chainslo._export import process
from chainslo._judging.endings import is_block
from chainslo._judging.usage import Usage
from chainslo._tracker.conclusion import Failure, Meaning
from chainslo._tracker.content import UNKNOWN
from chainslo._tracker.context import ambient, current, current_or_late
from chainslo._tracker.invocation import Invocation
from chainslo._tracker.model_calls import ModelCall
from chainslo._tracker.observer import FunctionCall, Observer, Visitor
from chainslo._tracker.scope import Scope, StepScope
from chainslo._tracker.tool_calls import ToolCall

__all__ = [
    "UNKNOWN",
    "Failure",
    "FunctionCall",
    "Invocation",
    "Meaning",
    "ModelCall",
    "Observer",
    "Scope",
    "StepScope",
    "ToolCall",
    "Usage",
    "Visitor",
    "ambient",
    "current",
    "current_or_late",
    "is_block",
    "is_enabled",
]


def is_enabled() -> bool:
    """False after `uninstrument()`, when a wrapper that could not be removed must do nothing."""
    replays = process.is_replayable
    return process.exporter is not None and not (replays and replays())
