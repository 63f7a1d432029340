"""What a model call cost, for budgets. Reports use the server's own prices."""

import functools
import importlib
from collections.abc import Mapping
from types import ModuleType

from chainslo._usage import Usage

Prices = Mapping[str, Mapping[str, float]]

RATES = ("input", "output", "cache_read", "cache_write")


@functools.cache
def catalogue() -> ModuleType | None:
    try:
        return importlib.import_module("genai_prices")
    except ImportError:
        return None


def price(prices: Prices, models: list[str], provider: str | None, usage: Usage) -> float | None:
    """Dollars for a call known by any of `models`, or None. The user's prices come first."""
    names = list(dict.fromkeys([*models, *(model.rpartition("/")[2] for model in models)]))
    for name in names:
        if name in prices:
            return _at_rates(prices[name], usage)
    for provider_id in dict.fromkeys([provider, None]):
        for name in names:
            if (cost := _from_catalogue(name, provider_id, usage)) is not None:
                return cost
    return None


def _at_rates(rates: Mapping[str, float], usage: Usage) -> float:
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    fresh = max((usage.input_tokens or 0) - read - written, 0)
    return (
        fresh * rates["input"]
        + read * rates.get("cache_read", rates["input"])
        + written * rates.get("cache_write", rates["input"])
        + (usage.output_tokens or 0) * rates["output"]
    ) / 1e6


def _from_catalogue(model: str, provider: str | None, usage: Usage) -> float | None:
    if (genai_prices := catalogue()) is None:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens or 0, read + written),
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
    except LookupError:
        return None
