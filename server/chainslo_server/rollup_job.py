"""Paces the rollup, and hands it the rules and prices of the current config."""

import threading
import time

from chainslo_analysis.prices import PriceList
from chainslo_server.config import Config
from chainslo_server.prices import price_list
from chainslo_server.services import Services
from chainslo_storage.rollup import Rollup

# A pass has a fixed cost, so under steady traffic it rests in between and takes more each time.
_REST_PER_SECOND_WORKED = 3
_LONGEST_REST_SECONDS = 1.5


class RollupJob:
    def __init__(self, services: Services, written: threading.Event) -> None:
        """`written` is set by whoever stores spans, which spares an idle server any query."""
        self._services = services
        self._written = written
        self._rollup = Rollup(services.database, services.clock)
        self._priced: tuple[Config, PriceList] | None = None
        self._rested_at = 0.0

    def __call__(self) -> None:
        config = self._services.config.current
        if self._priced is None or self._priced[0] is not config:
            self._priced = (config, price_list(config))
            self._written.set()
        started = time.monotonic()
        if started < self._rested_at or not self._written.is_set():
            return
        self._written.clear()
        prices = self._priced[1]
        if self._rollup.tick(config.rules(), prices.rates, prices.edition):
            self._written.set()
        else:
            ended = time.monotonic()
            rest = (ended - started) * _REST_PER_SECOND_WORKED
            self._rested_at = ended + min(rest, _LONGEST_REST_SECONDS)
