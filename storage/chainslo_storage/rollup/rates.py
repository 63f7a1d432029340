"""Keeps the `rates` table in step with the prices that the server hands in."""

from collections.abc import Iterable
from datetime import date

from chainslo_storage.database import Database
from chainslo_storage.rules import Rate, RateSource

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


def store_rates(
    database: Database, keys: Iterable[ModelDay], source: RateSource, revision: int
) -> None:
    rows = [
        (day, provider, model, sorted(source(provider, model, day)), revision)
        for day, provider, model in keys
    ]
    database.insert("rates", _TYPES, rows)


def outdated_rates(database: Database, source: RateSource) -> list[ModelDay]:
    """Return the models and days whose stored rates differ from what `source` gives now."""
    return [
        (row["day"], row["provider"], row["model"])
        for row in database.rows("SELECT day, provider, model, rates FROM rates FINAL")
        if [Rate(**rate) for rate in row["rates"]]
        != sorted(source(row["provider"], row["model"], row["day"]))
    ]
