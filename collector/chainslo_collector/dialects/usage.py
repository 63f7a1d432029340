"""Token counts, in each dialect's spelling."""

import re

from chainslo._judging.values import Attributes, as_count, as_name
from chainslo._judging.vocabulary import Attribute

_INPUT_TOKENS, _OUTPUT_TOKENS = Attribute.INPUT_TOKENS, Attribute.OUTPUT_TOKENS
INPUT_KEYS = frozenset({_INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"})
_MODEL_KEYS = (Attribute.RESPONSE_MODEL, Attribute.REQUEST_MODEL, "llm.model_name")
_PROVIDER_KEYS = (Attribute.PROVIDER, "llm.provider", "llm.system")
_CACHE_READ = (
    Attribute.CACHE_READ_TOKENS,
    "gen_ai.usage.cache_read_input_tokens",
    "ai.usage.cachedInputTokens",
)
_CACHE_WRITE = (
    Attribute.CACHE_WRITE_TOKENS,
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
)
_REASONING = (
    Attribute.REASONING_TOKENS,
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "ai.usage.reasoningTokens",
)
# LangSmith writes these two as a Python dict.
_LISTS = ("gen_ai.usage.input_token_details", "gen_ai.usage.output_token_details")
_LISTED = re.compile(r"""["'](\w+)["']: ?(\d+)""")
_DETAILS = frozenset(_CACHE_READ + _CACHE_WRITE + _REASONING + _LISTS)
_MAX_TOKENS = 2**32 - 1

Tokens = tuple[int, int, int, int, int]
"""Input, output, cache read, cache write and reasoning."""

NO_TOKENS = (0, 0, 0, 0, 0)


def tokens(
    inputs: int | None, outputs: int | None, cache_read: int, cache_write: int, reasoning: int
) -> Tokens | None:
    """Make the totals include their parts, as they cannot already if they are smaller."""
    if inputs is None and outputs is None:
        return None
    inputs, outputs = inputs or 0, outputs or 0
    if cache_read + cache_write > inputs:
        inputs = min(inputs + cache_read + cache_write, _MAX_TOKENS)
    if reasoning > outputs:
        outputs = min(outputs + reasoning, _MAX_TOKENS)
    return inputs, outputs, cache_read, cache_write, reasoning


def genai_usage(attributes: Attributes) -> Tokens | None:
    take = attributes.pop
    inputs = as_count(take(_INPUT_TOKENS, None))
    outputs = as_count(take(_OUTPUT_TOKENS, None))
    if inputs is None:
        inputs = as_count(take("gen_ai.usage.prompt_tokens", None))
    if outputs is None:
        outputs = as_count(take("gen_ai.usage.completion_tokens", None))
    if _DETAILS.isdisjoint(attributes):
        return tokens(inputs, outputs, 0, 0, 0)
    cache_read, cache_write, reasoning = (
        max(as_count(take(key, None)) or 0 for key in spellings)
        for spellings in (_CACHE_READ, _CACHE_WRITE, _REASONING)
    )
    listed = dict(_LISTED.findall(" ".join(str(take(key, "")) for key in _LISTS)))
    return tokens(
        inputs,
        outputs,
        cache_read or as_count(listed.get("cache_read")) or 0,
        cache_write or as_count(listed.get("cache_creation")) or 0,
        reasoning or as_count(listed.get("reasoning")) or 0,
    )


def _openinference_usage(attributes: Attributes) -> Tokens | None:
    def count(key: str) -> int | None:
        return as_count(attributes.pop(f"llm.token_count.{key}", None))

    inputs, outputs, total = count("prompt"), count("completion"), count("total")
    reasoning = count("completion_details.reasoning") or 0
    # Only the total tells whether the completion count includes reasoning.
    if total and reasoning and total == (inputs or 0) + (outputs or 0) + reasoning:
        outputs = (outputs or 0) + reasoning
    cache_read, cache_write = (
        count("prompt_details.cache_read"),
        count("prompt_details.cache_write"),
    )
    return tokens(inputs, outputs, cache_read or 0, cache_write or 0, reasoning)


def any_usage(attributes: Attributes) -> Tokens | None:
    return genai_usage(attributes) or _openinference_usage(attributes)


def scope_usage(attributes: Attributes) -> list[object] | None:
    """The model, provider and counts on an agent's span, which may have no model span inside."""
    model, provider = (
        as_name(next(filter(None, map(attributes.get, keys)), None))
        for keys in (_MODEL_KEYS, _PROVIDER_KEYS)
    )
    used = any_usage(dict(attributes))
    return [model or "unknown", provider, *used] if used and any(used) else None
