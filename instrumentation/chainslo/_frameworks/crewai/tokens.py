"""Reads usage, which each of CrewAI's clients reports in its provider's own words."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Any

from chainslo._tracker import Usage
from chainslo._tracker.verdict import causes

_INPUT = ("prompt_tokens", "prompt_token_count", "input_tokens", "inputTokens")
_OUTPUT = ("completion_tokens", "candidates_token_count", "output_tokens", "outputTokens")
_TOTAL = ("total_tokens", "total_token_count", "totalTokens")
_REASONING = (
    "reasoning_tokens",
    "thoughts_token_count",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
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
    *_READ_BESIDE,
)
_WRITTEN = ("cache_creation_tokens", *_WRITTEN_BESIDE)
_WRITTEN_FOR_AN_HOUR = (
    "cache_creation.ephemeral_1h_input_tokens",
    "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
)


def total(reports: Iterable[Any]) -> Usage | None:
    """The usage of one call, for which a client may have sent several requests."""
    known = [astuple(usage) for report in reports if (usage := _read(report)).total]
    if not known:
        return None
    sums = [sum(count or 0 for count in counts) for counts in zip(*known, strict=True)]
    return Usage(*sums[:2], *(count or None for count in sums[2:]))


def billed_for(error: BaseException) -> Usage | None:
    """OpenAI's client raises when structured output is cut off, and keeps the answer."""
    answers = (getattr(cause, "completion", None) for cause in causes(error))
    return total([next(filter(None, (getattr(each, "usage", None) for each in answers)), None)])


def _read(report: Any) -> Usage:
    inputs, outputs = _count(report, _INPUT), _count(report, _OUTPUT)
    reasoning, everything = _count(report, _REASONING), _count(report, _TOTAL)
    if not _count(report, ("prompt_tokens",)):  # LiteLLM gives both forms
        inputs += _count(report, _READ_BESIDE) + _count(report, _WRITTEN_BESIDE)
    # Providers differ on whether the output holds the reasoning; the total tells.
    if inputs + outputs + reasoning == everything:
        outputs += reasoning
    elif inputs + outputs - reasoning == everything:
        outputs -= reasoning
    return Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        cache_read_tokens=_count(report, _READ),
        cache_write_tokens=_count(report, _WRITTEN),
        cache_write_1h_tokens=_count(report, _WRITTEN_FOR_AN_HOUR),
        reasoning_tokens=reasoning,
    )


def _count(report: Any, paths: Iterable[str]) -> int:
    for path in paths:
        value = report
        for key in path.split("."):
            value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
        if isinstance(value, int | float) and 0 < value < 2**63:
            return int(value)
    return 0
