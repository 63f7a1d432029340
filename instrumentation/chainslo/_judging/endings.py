"""What a provider's finish reason says about its answer."""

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
_TRUNCATIONS = frozenset({"length", "max_tokens", "max_output_tokens"})


def is_block(finish_reason: str | None, *, empty: bool) -> bool:
    """Whether a model that finished this way gave no usable answer. A cut-off text is one."""
    reason = (finish_reason or "").lower()
    return reason in _BLOCKS or (empty and reason in _TRUNCATIONS)
