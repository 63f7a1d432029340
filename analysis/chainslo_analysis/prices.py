"""Rates per model and day, from the user's overrides and then from genai-prices."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import genai_prices
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, TimeOfDateConstraint

from chainslo_analysis.model_names import find_model, spellings
from chainslo_storage.rules import Rate

_MILLION = 1_000_000
# Raise this when a change to this module or to `model_names` should reprice stored runs.
_METHOD = 1


@dataclass(frozen=True)
class PriceOverride:
    """Dollars per million tokens, and per call for `request`, from the UTC day `since`.

    `model` is a name, `provider/name`, or either with `*` in it. A cache or reasoning price that
    is left out is the input or output price.
    """

    model: str
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    reasoning: float | None = None
    request: float = 0.0
    since: date | None = None


class PriceList:
    """`rates` is the rollup's `RateSource`, and `edition` changes whenever its answers may."""

    def __init__(self, overrides: Iterable[PriceOverride] = ()) -> None:
        self._overrides = sorted(
            overrides, key=lambda each: (each.since or date.min, repr(each)), reverse=True
        )
        digest = hashlib.sha256(repr(self._overrides).encode()).hexdigest()[:16]
        self.edition = f"{_METHOD}/{genai_prices.__version__}/{digest}"

    def rates(self, provider: str, model: str, day: date) -> Sequence[Rate]:
        """Return the rates of one UTC day, or none if the model has no known price."""
        if override := self._override(provider, model, day):
            return [_rate(override)]
        listed = find_model(provider, model)
        return _listed_rates(listed, day) if listed else []

    def _override(self, provider: str, model: str, day: date) -> PriceOverride | None:
        in_force = [each for each in self._overrides if (each.since or date.min) <= day]
        names = spellings(provider, model)
        for name in names:
            for override in in_force:
                if override.model.lower() == name:
                    return override
        for override in sorted(in_force, key=lambda each: -len(each.model)):
            pattern = ".*".join(map(re.escape, override.model.lower().split("*")))
            if any(re.fullmatch(pattern, name) for name in names):
                return override
        return None


def _rate(price: PriceOverride, from_second: int = 0, from_input_tokens: int = 0) -> Rate:
    def per_token(*choices: float | None) -> float:
        return next(choice for choice in choices if choice is not None) / _MILLION

    return Rate(
        from_second=from_second,
        from_input_tokens=from_input_tokens,
        input=per_token(price.input),
        output=per_token(price.output),
        cache_read=per_token(price.cache_read, price.input),
        cache_write=per_token(price.cache_write, price.input),
        cache_write_1h=per_token(price.cache_write_1h, price.cache_write, price.input),
        reasoning=per_token(price.reasoning, price.output),
        request=price.request,
    )


def _listed_rates(model: ModelInfo, day: date) -> list[Rate]:
    midnight = datetime.combine(day, time(), UTC)
    rates = []
    for second in _price_changes(model, day):
        price = model.get_prices(midnight + timedelta(seconds=second))
        units = {unit: value for unit, value in vars(price).items() if value is not None}
        if units and units.keys().isdisjoint({"input_mtok", "output_mtok", "requests_kcount"}):
            return []  # Sold by the page or the minute, which spans do not count.
        tiers = {
            tier.start + 1
            for value in units.values()
            if isinstance(value, TieredPrices)
            for tier in value.tiers
        }
        rates += [_rate(_at_tier(price, tokens), second, tokens) for tokens in sorted({0, *tiers})]
    return rates


def _price_changes(model: ModelInfo, day: date) -> list[int]:
    """Return the seconds of the UTC day at which the price may change, starting with 0."""
    seconds = {0}
    for conditional in model.prices if isinstance(model.prices, list) else ():
        if isinstance(hours := conditional.constraint, TimeOfDateConstraint):
            for edge in (hours.start_time, hours.end_time):
                moment = datetime.combine(day, edge, edge.tzinfo or UTC)
                seconds.add(int(moment.timestamp()) % 86_400)
    return sorted(seconds)


def _at_tier(price: ModelPrice, input_tokens: int) -> PriceOverride:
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
