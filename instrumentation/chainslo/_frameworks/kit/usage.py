"""Reads a call's tokens, which each provider and framework reports in its own words."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._tracker import Usage
from chainslo._tracker.conclusion import causes

_INPUT = ("prompt_tokens", "prompt_token_count", "input_tokens", "inputTokens")
_OUTPUT = ("completion_tokens", "candidates_token_count", "output_tokens", "outputTokens")
_TOTAL = ("total_tokens", "total_token_count", "totalTokens")
# A `*` stands for the service tier that may come first, as in `priority_cache_read`.
_REASONING = (
    "reasoning_tokens",
    "thoughts_token_count",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_token_details.*reasoning",
)
# Anthropic and Bedrock count these beside the input, not in it.
_READ_BESIDE = ("cache_read_input_tokens", "cacheReadInputTokens", "cacheReadInputTokenCount")
_WRITTEN_BESIDE = (
    "cache_creation_input_tokens",
    "cacheWriteInputTokens",
    "cacheWriteInputTokenCount",
)
_READ = (
    "cached_prompt_tokens",
    "cached_tokens",
    "cached_content_token_count",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.*cache_read",
    *_READ_BESIDE,
)
_WRITTEN = ("cache_creation_tokens", "input_token_details.*cache_creation", *_WRITTEN_BESIDE)
_WRITTEN_FOR_AN_HOUR = (
    "cache_creation.ephemeral_1h_input_tokens",
    "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
    "input_token_details.ephemeral_1h_input_tokens",
)


def usage_of(*reports: Any) -> Usage | None:
    """The usage of one call, for which a client may have sent several requests."""
    known = [astuple(usage) for report in reports if report and (usage := _read(report)).total]
    if not known:
        return None
    sums = [sum(counts) for counts in zip(*known, strict=True)]
    return Usage(*sums[:2], *(count or None for count in sums[2:]))


def billed_for(error: BaseException) -> Usage | None:
    """OpenAI's client raises when structured output is cut off, and keeps the answer."""
    reports = (field(field(cause, "completion"), "usage") for cause in causes(error))
    return usage_of(next(filter(None, reports), None))


def _read(report: Any) -> Usage:
    inputs = _count(report, *_INPUT) + _count(report, "tool_use_prompt_token_count")
    outputs, reasoning = _count(report, *_OUTPUT), _count(report, *_REASONING)
    # With these two names the input holds the cached tokens, whatever else LiteLLM adds.
    if not _count(report, "prompt_tokens", "prompt_token_count"):
        inputs += _count(report, *_READ_BESIDE) + _count(report, *_WRITTEN_BESIDE)
    # Providers differ on whether the output holds the reasoning. The total tells.
    uncounted = _count(report, *_TOTAL) - inputs - outputs
    if abs(uncounted) == reasoning:
        outputs += uncounted
    elif uncounted:  # the total is no help, but Gemini's own count is always beside the output
        outputs += _count(report, "thoughts_token_count")
    # Writes may be given only by lifetime, with their sum left at zero.
    for_an_hour = _count(report, *_WRITTEN_FOR_AN_HOUR)
    by_lifetime = for_an_hour + _count(report, "input_token_details.ephemeral_5m_input_tokens")
    return Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        cache_read_tokens=_count(report, *_READ),
        cache_write_tokens=_count(report, *_WRITTEN) or by_lifetime,
        cache_write_1h_tokens=for_an_hour,
        reasoning_tokens=reasoning,
    )


def _count(report: Any, *paths: str) -> int:
    for path in paths:
        value = report
        for key in path.split("."):
            if key.startswith("*") and isinstance(value, Mapping):
                key = next((name for name in value if name.endswith(key[1:]) and value[name]), key)
            value = field(value, key)
        if isinstance(value, int | float) and 0 < value < 2**63:
            return int(value)
    return 0
