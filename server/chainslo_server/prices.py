"""The price list that a config describes."""

from chainslo._judging.prices import PriceOverride
from chainslo._prices import PriceList
from chainslo_server.config import Config


def price_list(config: Config) -> PriceList:
    return PriceList(
        PriceOverride(model, **price.model_dump())
        for model, prices in config.prices.items()
        for price in prices
    )
