"""Rates per model and day, for budgets and the server alike: the user's, then genai-prices'."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from chainslo._judging.model_names import Catalogue, spellings
from chainslo._judging.prices import TOOLS, PriceOverride, Rate
from chainslo._judging.usage import TERMS, UNITS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Raise this when a change to this module or to `model_names` should reprice stored runs.
_METHOD = 2
_TOKEN_PRICES = ("input_mtok", "output_mtok", "requests_kcount")


@cache
def catalogue() -> Catalogue | None:
    """None in an agent that was installed without the `prices` extra."""
    try:
        from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
    except ImportError:
        return None
    return Catalogue(get_snapshot().providers, find_provider_by_id)


class PriceList:
    """`rates` is a `RateSource`, and `edition` changes whenever its answers may.

    Args:
        tools: Dollars a call.
        fetched: Stands in for the catalogue that was installed.
    """

    def __init__(
        self,
        overrides: Iterable[PriceOverride] = (),
        tools: Mapping[str, float] | None = None,
        fetched: Catalogue | None = None,
    ) -> None:
        self._overrides = sorted(
            overrides, key=lambda each: (each.since or date.min, repr(each)), reverse=True
        )
        self._tools, self._fetched = dict(sorted((tools or {}).items())), fetched

    @cached_property
    def edition(self) -> str:
        import genai_prices

        own = self._overrides, self._tools, self._fetched and self._fetched.providers
        digest = hashlib.sha256(repr(own).encode()).hexdigest()[:16]
        return f"{_METHOD}/{genai_prices.__version__}/{digest}"

    def rates(self, provider: str, model: str, day: date) -> Sequence[Rate]:
        if provider == TOOLS:
            price = self._tools.get(model)
            return [] if price is None else [PriceOverride(model, 0, 0, request=price).rate()]
        own = self.own_rates(provider, model, day)
        return own or _listed_rates(self._fetched or catalogue(), provider, model, day)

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
def _listed_rates(listed: Catalogue | None, provider: str, name: str, day: date) -> Sequence[Rate]:
    if not (found := listed and listed.find_model(provider, name)):
        return []
    seller, model = found
    if re.search("vertex|aiplatform", f"{provider} {name}", re.IGNORECASE):
        day = _day_on_vertex(model, day)
    # A host that resells a maker's model does not offer the maker's tiers.
    variants = model.price_variants if any(model is each for each in seller.models) else None
    offers = {
        tuple(variant.when.items()): variant.when
        for variant in variants or ()
        if vars(variant.prices) and variant.when.keys() <= set(TERMS)
    }
    midnight = datetime.combine(day, time(), UTC)
    # The usual terms come last, where the search for a call's rate begins.
    return [
        rate._replace(from_second=second, terms=terms)
        for terms in [*offers.values(), {}]
        for second in _price_changes(model, day)
        for rate in _tiers(model.get_prices(midnight + timedelta(seconds=second), terms))
    ]


def _day_on_vertex(model: ModelInfo, day: date) -> date:
    """Google's two APIs share an entry. It says so when a change of price spared Vertex."""
    if "Vertex AI pricing is separate" not in (model.price_comments or ""):
        return day
    dated = model.prices if isinstance(model.prices, list) else ()
    changes = filter(None, (getattr(each.constraint, "start_date", None) for each in dated))
    return min([day, *(change - timedelta(days=1) for change in changes)])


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


def _tiers(price: ModelPrice) -> Iterator[Rate]:
    """One rate for each length of input at which a price changes."""
    listed = {key: value for key, value in vars(price).items() if value is not None}
    if listed and listed.keys().isdisjoint(
        [*_TOKEN_PRICES, *(u.listed_as for u in UNITS.values())]
    ):
        return  # Sold by a unit that spans do not count.
    starts = {tier.start + 1 for each in listed.values() for tier in getattr(each, "tiers", ())}
    for tokens in sorted({0, *starts}):
        dollars = {}
        for key, value in listed.items():
            reached = [tier.price for tier in getattr(value, "tiers", ()) if tokens > tier.start]
            dollars[key] = float(reached[-1] if reached else getattr(value, "base", value))
        by_token = PriceOverride(
            model="",
            input=dollars.get("input_mtok", 0.0),
            output=dollars.get("output_mtok", 0.0),
            cache_read=dollars.get("cache_read_mtok"),
            cache_write=dollars.get("cache_write_mtok"),
            cache_write_1h=dollars.get("cache_write_1h_mtok"),
            reasoning=dollars.get("output_reasoning_mtok"),
            request=dollars.get("requests_kcount", 0.0) / 1000,
        )
        units = {
            n: dollars[u.listed_as] / u.per for n, u in UNITS.items() if u.listed_as in dollars
        }
        yield by_token.rate()._replace(from_input_tokens=tokens, units=units)
