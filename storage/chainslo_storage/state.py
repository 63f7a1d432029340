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


def has_state(database: Database) -> bool:
    """False until the first migration has run."""
    return _store_id(database) is not None


def read_own_state(database: Database, key: str) -> str | None:
    return read_state(database, f"{key}@{_store_id(database)}")


def write_own_state(database: Database, key: str, value: str) -> None:
    """For a fact about this store alone, which a restored backup of another must not replace."""
    write_state(database, f"{key}@{_store_id(database)}", value)


def _store_id(database: Database) -> str | None:
    found: str | None = database.value(
        "SELECT toString(uuid) FROM system.tables "
        "WHERE database = currentDatabase() AND name = 'state'"
    )
    return found
