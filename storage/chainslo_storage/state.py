"""Small facts that the jobs keep across restarts."""

from chainslo_storage.database import Database


def read_state(database: Database, key: str) -> str | None:
    value: str | None = database.value(
        "SELECT value FROM state FINAL WHERE key = {key:String}", {"key": key}
    )
    return value


def write_state(database: Database, key: str, value: str) -> None:
    database.execute(
        "INSERT INTO state SELECT {key:String}, {value:String}, max(revision) + 1 FROM state",
        {"key": key, "value": value},
    )
