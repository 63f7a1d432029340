"""Reads what a call used, which each provider and framework reports in its own words."""

from collections import Counter
from collections.abc import Mapping
from enum import Enum
from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._judging.usage import Extras
from chainslo._tracker import Usage
from chainslo._tracker.conclusion import causes

_INPUT = ("prompt_tokens", "prompt_token_count", "input_tokens", "inputTokens", "input_token_count")
_OUTPUT = (
    *("completion_tokens", "candidates_token_count", "response_token_count"),
    *("output_tokens", "outputTokens", "output_token_count"),
)
_TOTAL = ("total_tokens", "total_token_count", "totalTokens")
_REASONING = (
    "reasoning_tokens",
    "thoughts_token_count",
    "output_reasoning_tokens",
    "reasoning_output_token_count",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "output_token_details.reasoning",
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
    "cache_read_tokens",
    "cache_read_input_token_count",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cached_tokens",
    "input_token_details.cache_read",
    *_READ_BESIDE,
)
_WRITTEN = (
    "cache_creation_tokens",
    "cache_write_tokens",
    "cache_creation_input_token_count",
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
    *_WRITTEN_BESIDE,
)
_WRITTEN_FOR_AN_HOUR = (
    "cache_creation.ephemeral_1h_input_tokens",
    "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
    "input_token_details.ephemeral_1h_input_tokens",
    "cacheDetails.1h",
    "cache_write_1h_tokens",
)
# Where each medium's share is listed, and the unit that it is billed as.
_BY_MEDIUM = {
    "input_{}_tokens": (
        *("prompt_tokens_details", "input_tokens_details", "input_token_details"),
        "tool_use_prompt_tokens_details",
    ),
    "output_{}_tokens": (
        *("completion_tokens_details", "output_tokens_details", "output_token_details"),
        *("candidates_tokens_details", "response_tokens_details"),
    ),
    "cache_{}_read_tokens": ("cache_tokens_details", "input_token_details.cached_tokens_details"),
}
_MEDIA = {"audio": "audio", "image": "image", "document": "image", "video": "video"}
_UNITS = {
    f"{place}.{spelling}": (unit.format(medium),)
    for unit, places in _BY_MEDIUM.items()
    for place in places
    for word, medium in _MEDIA.items()
    for spelling in (word, f"{word}_tokens", word.upper())
} | {
    "server_tool_use.web_search_requests": ("web_searches",),
    "input_audio_tokens": ("input_audio_tokens",),
    "output_audio_tokens": ("output_audio_tokens",),
    "num_search_queries": ("web_searches",),
    "citation_tokens": ("output_citation_tokens",),
    "seconds": ("audio_seconds", "input_audio_seconds"),
}
_TIERS = ("flex", "priority", "ultrafast", "fast")
# LangChain puts the tier before its counts' names, as in `priority_cache_read`.
_TIER_PREFIXES = tuple(f"{tier}_" for tier in _TIERS)
_HOSTED_TOOLS = {
    "web_search": "web_searches",
    "x_search": "social_searches",
    "file_search": "storage_searches",
    "code_interpreter": "code_executions",
    "image_generation": "image_generations",
}
_DEEPEST = 3
_PLAIN_COUNTS = {"prompt_tokens", "completion_tokens", "total_tokens"}

_Flat = dict[str, Any]


def usage_of(*reports: Any) -> Usage | None:
    """The usage of one call, for which a client may have sent several requests."""
    known = [usage for report in reports if report and (usage := _read(_flat(report))).is_known]
    if len(known) < 2:
        return known[0] if known else None
    sums: list[Any] = [
        sum(getattr(usage, count) or 0 for usage in known) or None for count in Usage.__slots__[:-1]
    ]
    extras: dict[str, Any] = {}
    for name, value in (pair for usage in known for pair in usage.extras.items()):
        extras[name] = value if isinstance(value, str) else extras.get(name, 0) + value
    return Usage(sums[0] or 0, sums[1] or 0, sums[2], sums[3], sums[4], sums[5], extras)


def extras_of(response: Any) -> Extras:
    """What a whole response, or a message, says beside its usage: its tier and hosted tools."""
    tier = field(response, "service_tier", "serviceTier")
    extras: dict[str, Any] = _terms(field(tier, "type") or tier) if tier else {}
    items = field(response, "output", "content")
    if isinstance(items, list):
        extras |= Counter(filter(None, map(_hosted_tool, items)))
    grounded = next(iter(field(response, "candidates") or ()), response)
    if queries := field(field(grounded, "grounding_metadata"), "web_search_queries"):
        # Up to Gemini 2.5 the fee is for the prompt, and since then for each search.
        model = str(field(response, "model_version", "model_name"))
        extras["web_searches"] = 1 if "gemini-2" in model else len(set(queries))
    return extras


def billed_for(error: BaseException) -> Usage | None:
    """OpenAI's client raises when structured output is cut off, and keeps the answer."""
    reports = (field(field(cause, "completion"), "usage") for cause in causes(error))
    return usage_of(next(filter(None, reports), None))


def _hosted_tool(item: Any) -> str | None:
    kind = field(item, "type")
    # Opening a page that a search has found is free.
    action = field(field(item, "action", "args"), "type")
    if not isinstance(kind, str) or action in ("open_page", "find_in_page"):
        return None
    if kind in ("server_tool_use", "server_tool_call"):
        return _HOSTED_TOOLS.get(field(item, "name"))
    return _HOSTED_TOOLS.get(kind.removesuffix("_call"))


def _terms(tier: object) -> dict[str, str]:
    """Providers write `flex`, `SERVICE_TIER_FLEX` or `ON_DEMAND_FLEX`."""
    word = str(tier.value if isinstance(tier, Enum) else tier).lower().rpartition("_")[2]
    if word == "batch":
        return {"processing": word}
    return {"service_tier": word} if word in _TIERS else {}


def _read(said: _Flat) -> Usage:
    if said.keys() == _PLAIN_COUNTS and sum(said.values()) == 2 * said["total_tokens"]:
        return Usage(int(said["prompt_tokens"]), int(said["completion_tokens"]))

    def count(names: tuple[str, ...]) -> int:
        for name in names:
            if isinstance(value := said.get(name), int | float):
                return int(value)
        return 0

    inputs = count(_INPUT) + count(("tool_use_prompt_token_count",))
    outputs, reasoning = count(_OUTPUT), count(_REASONING)
    # With these two names the input holds the cached tokens, whatever else LiteLLM adds.
    if "prompt_tokens" not in said and "prompt_token_count" not in said:
        inputs += count(_READ_BESIDE) + count(_WRITTEN_BESIDE)
    # Providers differ on whether the output holds the reasoning. The total tells.
    uncounted = count(_TOTAL) - inputs - outputs
    if "citation_tokens" in said:  # Perplexity bills both beside its total
        outputs += reasoning + count(("citation_tokens",))
    elif abs(uncounted) == reasoning:
        outputs += uncounted
    elif uncounted:  # the total is no help, but Gemini's own count is always beside the output
        outputs += count(("thoughts_token_count",))
    # Writes may be given only by lifetime, with their sum left at zero.
    for_an_hour = count(_WRITTEN_FOR_AN_HOUR)
    by_lifetime = for_an_hour + count(("input_token_details.ephemeral_5m_input_tokens",))

    tier = said.get("service_tier") or said.get("traffic_type")
    extras: dict[str, Any] = _terms(tier) if tier else {}
    if said.get("speed") == "fast":
        extras["speed"] = "fast"
    for name in said.keys() & _UNITS.keys():
        for unit in _UNITS[name] if isinstance(said[name], int | float) else ():
            extras[unit] = extras.get(unit, 0) + said[name]
    read, written = count(_READ) or None, count(_WRITTEN) or by_lifetime or None
    return Usage(inputs, outputs, read, written, for_an_hour or None, reasoning or None, extras)


def _flat(report: Any, path: str = "", into: _Flat | None = None) -> _Flat:
    """Every count above zero and every word, by its path, as in `details.cached_tokens`."""
    flat = {} if into is None else into
    if not isinstance(report, Mapping):
        more = getattr(report, "__pydantic_extra__", None)
        report = {**getattr(report, "__dict__", {}), **(more or {})}
    for name, value in report.items():
        if not value:
            continue
        if isinstance(value, int | float):
            if 0 < value < 2**63:
                key = name.partition("_")[2] if name.startswith(_TIER_PREFIXES) else name
                flat[path + key] = value
        elif isinstance(value, str | Enum):
            flat[path + name] = value
        elif isinstance(value, list):
            for share in value:
                kind = field(share, "modality", "ttl")
                if tokens := field(share, "token_count", "inputTokens"):
                    flat[f"{path}{name}.{getattr(kind, 'value', kind)}"] = tokens
        elif path.count(".") < _DEEPEST - 1:
            _flat(value, f"{path}{name}.", flat)
    return flat
