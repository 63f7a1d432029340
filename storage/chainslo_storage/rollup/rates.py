"""The `rates` table: the prices at which the stored runs were made."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime

from chainslo._judging.prices import TOOLS, Rate, RateSource
from chainslo._judging.usage import UNITS
from chainslo_storage.database import Database, Parameters
from chainslo_storage.rollup.queue import requeue_spans
from chainslo_storage.state import read_own_state, read_state, write_own_state, write_state

ModelDay = tuple[date, str, str]
"""A day, a provider and a model."""

_TYPES = {
    "day": "Date",
    "provider": "String",
    "model": "String",
    "rates": "String",
    "revision": "UInt64",
}
_MOST_REMEMBERED = 10_000


class RatesInUse:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._source: RateSource = lambda provider, model, day: ()
        self._known: dict[ModelDay, Sequence[Rate]] = {}
        self._unstored: dict[ModelDay, Sequence[Rate]] = {}

    def follow(self, source: RateSource, edition: str, revision: int, now: datetime) -> None:
        """Take rates from `source`, and requeue the traces with a call whose price has changed."""
        self._source, self._known, self._unstored = source, {}, {}
        if read_state(self._database, "rollup.rates") == edition:
            return
        outdated = {
            (day, provider, model): rates
            for (day, provider, model), before in _read(self._database, "true", {}).items()
            if (rates := list(source(provider, model, day))) != before
        }
        if changed := {key[1:] for key in outdated}:
            requeue_spans(
                self._database,
                "kind IN ('model', 'tool') AND toDate(started_at) IN {days:Array(Date)} "
                # A hosted tool's fee is part of a model call.
                "AND (name IN {models:Array(String)} "
                "OR multiSearchAny(facts, {fees:Array(String)}))",
                {
                    "days": sorted({day for day, _, _ in outdated}),
                    "models": sorted({model for _, _, model in outdated}),
                    "fees": [name for name, unit in UNITS.items() if (TOOLS, unit.tool) in changed],
                },
                now,
            )
            self._write(outdated, revision)
        write_state(self._database, "rollup.rates", edition)

    def look_up(self, provider: str, model: str, day: date) -> Sequence[Rate]:
        key = day, provider, model
        if (rates := self._known.get(key)) is None:
            rates = self._source(provider, model, day)
            self._known[key] = self._unstored[key] = rates
        return rates

    def store(self, revision: int) -> None:
        """Store what was looked up for the first time."""
        self._write(self._unstored, revision)
        self._unstored = {}
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}

    def _write(self, rates: Mapping[ModelDay, Sequence[Rate]], revision: int) -> None:
        rows = [(*key, json.dumps(each), revision) for key, each in rates.items()]
        self._database.insert("rates", _TYPES, rows)


def stored_rates(database: Database, days: Collection[date]) -> RateSource:
    known = _read(database, "day IN {days:Array(Date)}", {"days": sorted(days)})
    return lambda provider, model, day: known.get((day, provider, model), ())


def _read(database: Database, where: str, parameters: Parameters) -> dict[ModelDay, list[Rate]]:
    sql = f"SELECT day, provider, model, rates FROM rates FINAL WHERE {where}"
    return {
        (row["day"], row["provider"], row["model"]): [Rate(*r) for r in json.loads(row["rates"])]
        for row in database.rows(sql, parameters)
    }


def store_catalogue_date(database: Database, day: date) -> None:
    write_own_state(database, "prices.date", day.isoformat())


def catalogue_date(database: Database) -> date | None:
    """The day as of which the listed prices in use are known to be right."""
    stored = read_own_state(database, "prices.date")
    return date.fromisoformat(stored) if stored else None
