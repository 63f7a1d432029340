"""Prices that the user sets, for models that are unlisted or billed at a special rate."""

from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from chainslo_server.config.section import Section
from chainslo_server.config.values import Dollars, listed


class Price(Section):
    """Dollars per million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    reasoning: Dollars | None = None

    request: Dollars = 0.0
    """Dollars per call, on top of its tokens."""

    since: date | None = None
    """The first UTC day on which this price holds."""


def _oldest_first(prices: tuple[Price, ...]) -> tuple[Price, ...]:
    if len({price.since for price in prices}) < len(prices):
        raise ValueError("has two prices for the same days. Give each its own since date.")
    return tuple(sorted(prices, key=lambda price: price.since or date.min))


DatedPrices = Annotated[
    tuple[Price, ...],
    BeforeValidator(listed, json_schema_input_type=Price | list[Price]),
    AfterValidator(_oldest_first),
]
