"""The price list that a config describes, and the catalogue behind it."""

import logging
import math
import re
import time
from datetime import date

from genai_prices import UpdatePrices
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

from chainslo._judging.model_names import Catalogue
from chainslo_server.config import ConfigFile
from chainslo_storage.clock import Clock
from chainslo_storage.database import Database
from chainslo_storage.rollup.rates import store_catalogue_date

_log = logging.getLogger(__name__)

_REFRESH_SECONDS = 6 * 3600
_RETRY_SECONDS = 600
_CHECKED_ON = re.compile(r"(?i)(?:verified|checked|as of)\D{0,20}(20\d\d-[01]\d-[0-3]\d)")


class CatalogueUpdates:
    """Call it often. It fetches prices if the config asks, and records how old those in use are."""

    fetched: Catalogue | None = None
    is_ready = False
    """Until the first try, stored runs could be repriced by the older, installed catalogue."""

    def __init__(self, database: Database, config: ConfigFile, clock: Clock) -> None:
        self._database, self._config, self._clock = database, config, clock
        self._setting: object = None
        self._due = 0.0
        self._date = self._stored_date = date.min

    def __call__(self) -> None:
        setting = self._config.current.refresh_prices
        if setting != self._setting:
            self._setting, self._due = setting, 0 if setting else math.inf
            if not (setting and self.fetched):
                self.fetched, self._date = None, _installed_date()
        if time.monotonic() >= self._due:
            self._fetch(UpdatePrices(url=setting) if isinstance(setting, str) else UpdatePrices())
        self.is_ready = True
        if self._date != self._stored_date:
            store_catalogue_date(self._database, self._date)
            self._stored_date = self._date

    def _fetch(self, updater: UpdatePrices) -> None:
        self._due = time.monotonic() + _RETRY_SECONDS
        try:
            snapshot = updater.fetch()
        except Exception as error:
            # Only the type: the message quotes the address, which may hold a key.
            _log.warning("Prices could not be refreshed: %s", type(error).__name__)
            return
        if snapshot and snapshot.providers:
            self.fetched = Catalogue(snapshot.providers, find_provider_by_id)
            self._date, self._due = self._clock().date(), time.monotonic() + _REFRESH_SECONDS


def _installed_date() -> date:
    """The library states no date, but its entries say when each was last checked."""
    entries = [entry for seller in get_snapshot().providers for entry in seller.models]
    days = [day for entry in entries for day in _CHECKED_ON.findall(entry.price_comments or "")]
    return date.fromisoformat(max(days)) if days else date.min
