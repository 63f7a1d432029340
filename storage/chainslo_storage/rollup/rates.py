"""The `rates` table: the prices at which the stored runs were made."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime

from chainslo._judging.prices import Rate, RateSource
from chainslo_storage.database import Database, Parameters
from chainslo_storage.rollup.queue import requeue_spans
from chainslo_storage.state import read_state, write_state

ModelDay = tuple[date, str, str]
"""A day, a provider and a model."""

_RATE_TYPE = ", ".join(
    f"{name} {'UInt32' if kind is int else 'Float64'}"
    for name, kind in Rate.__annotations__.items()
)
_TYPES = {
    "day": "Date",
    "provider": "String",
    "model": "String",
    "rates": f"Array(Tuple({_RATE_TYPE}))",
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
            if (rates := sorted(source(provider, model, day))) != before
        }
        if outdated:
            requeue_spans(
                self._database,
                "kind = 'model' AND toDate(started_at) IN {days:Array(Date)} "
                "AND name IN {models:Array(String)}",
                {
                    "days": sorted({day for day, _, _ in outdated}),
                    "models": sorted({model for _, _, model in outdated}),
                },
                now,
            )
            self._write(outdated, revision)
        write_state(self._database, "rollup.rates", edition)

    def look_up(self, provider: str, model: str, day: date) -> Sequence[Rate]:
        key = day, provider, model
        if (rates := self._known.get(key)) is None:
            rates = sorted(self._source(provider, model, day))
            self._known[key] = self._unstored[key] = rates
        return rates

    def store(self, revision: int) -> None:
        """Store what was looked up for the first time."""
        self._write(self._unstored, revision)
        self._unstored = {}
        if len(self._known) > _MOST_REMEMBERED:
            self._known = {}

    def _write(self, rates: Mapping[ModelDay, Sequence[Rate]], revision: int) -> None:
        rows = [(*key, each, revision) for key, each in rates.items()]
        self._database.insert("rates", _TYPES, rows)


def stored_rates(database: Database, days: Collection[date]) -> RateSource:
    known = _read(database, "day IN {days:Array(Date)}", {"days": sorted(days)})
    return lambda provider, model, day: known.get((day, provider, model), ())


def _read(database: Database, where: str, parameters: Parameters) -> dict[ModelDay, list[Rate]]:
    sql = f"SELECT day, provider, model, rates FROM rates FINAL WHERE {where}"
    return {
        (row["day"], row["provider"], row["model"]): [Rate(**rate) for rate in row["rates"]]
        for row in database.rows(sql, parameters)
    }
