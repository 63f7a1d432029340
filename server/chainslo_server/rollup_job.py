"""Runs the rollup when it is due, with the rules and prices of the current config."""

import socket
from contextlib import suppress
from hashlib import sha256

from chainslo._prices import PriceList
from chainslo_collector.committer import PULSE_EVERY
from chainslo_server.config import Config
from chainslo_server.prices import CatalogueUpdates
from chainslo_server.services import Services
from chainslo_storage.errors import StorageError
from chainslo_storage.rollup.job import Rollup
from chainslo_storage.rollup.shares import EVERY_DUTY, Duty, Membership

_SHORTEST_WAIT_SECONDS = 1


class RollupJob:
    """Call it often. An idle server makes no query until a deadline or a sweep is due."""

    def __init__(self, services: Services, updates: CatalogueUpdates) -> None:
        self._services, self._updates = services, updates
        self._rollup = Rollup(services.database, services.clock)
        # One process holds the embedded engine, so it has nobody to share with.
        name = f"{socket.gethostname()} {services.url}"
        self._membership = (
            Membership(services.database, name) if services.database.may_lag else None
        )
        self._priced: tuple[Config, object, PriceList] | None = None

    @property
    def duty(self) -> Duty:
        return self._membership.duty if self._membership else EVERY_DUTY

    def announce(self) -> None:
        """Tell the other `jobs` processes that this one is alive, and what it judges by."""
        if self._membership and self._priced:
            config, _, prices = self._priced
            self._membership.beat(
                sha256(repr((config.rules(), prices.edition)).encode()).hexdigest()
            )

    def leave(self) -> None:
        with suppress(StorageError):
            if self._membership:
                self._membership.leave()

    def __call__(self) -> None:
        config, pace = self._services.config.current, self._services.pace
        if config.refresh_prices and not self._updates.is_ready:
            return
        fetched = self._updates.fetched
        if self._priced is None or self._priced[0] is not config or self._priced[1] is not fetched:
            self._priced = (config, fetched, config.price_list(fetched))
            self.announce()
            pace.look_within(0)
        if not pace.begin():
            return
        prices, wait = self._priced[2], PULSE_EVERY.total_seconds()
        try:
            if self._rollup.tick(config.rules(), prices.rates, prices.edition, self.duty):
                wait = 0
                return
            pace.rest()
            wait = max(self._rollup.quiet_for.total_seconds(), _SHORTEST_WAIT_SECONDS)
        finally:
            pace.look_within(wait)
