"""What a finish reason says about an answer, and an exception's name about a run."""

from chainslo._judging.vocabulary import Outcome

# Finish reasons, in lower case, with which providers withhold an answer.
_BLOCKS = frozenset(
    {
        "blocklist",
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "image_safety",
        "malformed_function_call",
        "model_armor",
        "prohibited_content",
        "recitation",
        "refusal",
        "safety",
        "spii",
        "unexpected_tool_call",
    }
)
_TRUNCATIONS = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "model_length"}
)
_BREAKS = frozenset({"error", "insufficient_system_resource", "network_error"})

# Exceptions that pause, steer or cancel a run. Most producers report them as errors.
_NOT_FAILURES = {
    "ApprovalRequired": Outcome.WAITING,
    "CallDeferred": Outcome.WAITING,
    "GraphInterrupt": Outcome.WAITING,
    "HumanFeedbackPending": Outcome.WAITING,
    "NodeInterrupt": Outcome.WAITING,
    "NodeInterruptedError": Outcome.WAITING,
    "ParentCommand": Outcome.COMPLETED,
    "CancelledError": Outcome.CANCELLED,
    "GeneratorExit": Outcome.CANCELLED,
}


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether the answer stopped at the token limit."""
    return (finish_reason or "").lower() in _TRUNCATIONS


def is_broken_off(finish_reason: str | None) -> bool:
    """Whether the provider gave up in the middle of the answer."""
    return (finish_reason or "").lower() in _BREAKS


def is_block(finish_reason: str | None, *, empty: bool) -> bool:
    """Whether a model that finished this way gave no usable answer. A cut-off text is one."""
    reason = (finish_reason or "").lower()
    return reason in _BLOCKS or (empty and reason in _TRUNCATIONS)


def outcome_of_error(class_name: str) -> Outcome:
    """How work ended that raised this exception, when only the name of its class is known."""
    return _NOT_FAILURES.get(class_name, Outcome.FAILED)
