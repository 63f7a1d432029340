"""Rates per model and day, for budgets and the server alike: the user's, then genai-prices'."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from chainslo._judging.model_names import Catalogue, spellings
from chainslo._judging.prices import PriceOverride, Rate

if TYPE_CHECKING:
    from decimal import Decimal

    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

# Raise this when a change to this module or to `model_names` should reprice stored runs.
_METHOD = 1


@cache
def catalogue() -> Catalogue | None:
    """None in an agent that was installed without the `prices` extra."""
    try:
        from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
    except ImportError:
        return None
    return Catalogue(get_snapshot().providers, find_provider_by_id)


class PriceList:
    """`rates` is a `RateSource`, and `edition` changes whenever its answers may."""

    def __init__(self, overrides: Iterable[PriceOverride] = ()) -> None:
        self._overrides = sorted(
            overrides, key=lambda each: (each.since or date.min, repr(each)), reverse=True
        )

    @cached_property
    def edition(self) -> str:
        import genai_prices

        digest = hashlib.sha256(repr(self._overrides).encode()).hexdigest()[:16]
        return f"{_METHOD}/{genai_prices.__version__}/{digest}"

    def rates(self, provider: str, model: str, day: date) -> Sequence[Rate]:
        return self.own_rates(provider, model, day) or _listed_rates(provider, model, day)

    def own_rates(self, provider: str, model: str, day: date) -> Sequence[Rate]:
        in_force = [each for each in self._overrides if (each.since or date.min) <= day]
        names = spellings(provider, model)
        for name in names:
            for override in in_force:
                if override.model.lower() == name:
                    return [override.rate()]
        for override in sorted(in_force, key=lambda each: -len(each.model)):
            pattern = ".*".join(map(re.escape, override.model.lower().split("*")))
            if any(re.fullmatch(pattern, name) for name in names):
                return [override.rate()]
        return []


@lru_cache(maxsize=1024)
def _listed_rates(provider: str, name: str, day: date) -> Sequence[Rate]:
    listed = catalogue()
    model = listed.find_model(provider, name) if listed else None
    if model is None:
        return []
    midnight = datetime.combine(day, time(), UTC)
    rates = []
    for second in _price_changes(model, day):
        price = model.get_prices(midnight + timedelta(seconds=second))
        units = {unit: value for unit, value in vars(price).items() if value is not None}
        if units and units.keys().isdisjoint({"input_mtok", "output_mtok", "requests_kcount"}):
            return []  # Sold by the page or the minute, which spans do not count.
        tiers = {tier.start + 1 for each in units.values() for tier in getattr(each, "tiers", ())}
        rates += [_at_tier(price, tokens).rate(second, tokens) for tokens in sorted({0, *tiers})]
    return rates


def _price_changes(model: ModelInfo, day: date) -> list[int]:
    """Return the seconds of the UTC day at which the price may change, starting with 0."""
    from genai_prices.types import TimeOfDateConstraint

    seconds = {0}
    for conditional in model.prices if isinstance(model.prices, list) else ():
        if isinstance(hours := conditional.constraint, TimeOfDateConstraint):
            for edge in (hours.start_time, hours.end_time):
                moment = datetime.combine(day, edge, edge.tzinfo or UTC)
                seconds.add(int(moment.timestamp()) % 86_400)
    return sorted(seconds)


def _at_tier(price: ModelPrice, input_tokens: int) -> PriceOverride:
    from genai_prices.types import TieredPrices

    def amount(value: Decimal | TieredPrices | None) -> float | None:
        if isinstance(value, TieredPrices):
            reached = [tier.price for tier in value.tiers if input_tokens > tier.start]
            return float(reached[-1] if reached else value.base)
        return None if value is None else float(value)

    return PriceOverride(
        model="",
        input=amount(price.input_mtok) or 0.0,
        output=amount(price.output_mtok) or 0.0,
        cache_read=amount(price.cache_read_mtok),
        cache_write=amount(price.cache_write_mtok),
        cache_write_1h=amount(price.cache_write_1h_mtok),
        reasoning=amount(price.output_reasoning_mtok),
        request=(amount(price.requests_kcount) or 0.0) / 1000,
    )
