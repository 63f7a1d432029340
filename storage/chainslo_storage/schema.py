"""Numbered migrations, applied at start.

A migration can be cut short, and two processes can start together, so every statement in one must
be safe to repeat. A released migration is never edited.
"""

import re
from importlib.resources import files

from chainslo_storage.database import Database
from chainslo_storage.errors import NewerSchema, StorageError
from chainslo_storage.replication import IS_REPLICATED, SHARDS, replicated

# Without these, neither inserts nor merges are synced to disk. Replaced parts go after a minute,
# not eight, since a table that takes several inserts a second piles up thousands.
_DURABLE = (
    "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, "
    "old_parts_lifetime = 60"
)


def migrations() -> dict[int, list[str]]:
    """Return each migration's statements by its number, in order."""
    found = {
        int(file.name.partition("_")[0]): _statements(file.read_text(encoding="utf-8"))
        for file in (files(__package__) / "migrations").iterdir()
        if file.name.endswith(".sql")
    }
    return dict(sorted(found.items()))


def stored_version(database: Database) -> int:
    return int(database.value("SELECT max(version) FROM schema_versions"))


def migrate(database: Database) -> None:
    adapted = replicated if database.value(IS_REPLICATED) else str
    if adapted is replicated and database.value(SHARDS) > 1:
        raise StorageError("This database has several shards, and chainslo needs a single one.")
    database.execute(
        adapted(
            "CREATE TABLE IF NOT EXISTS schema_versions "
            "(version UInt32, applied_at DateTime('UTC')) "
            f"ENGINE = ReplacingMergeTree ORDER BY version SETTINGS {_DURABLE}"
        )
    )
    known, stored = migrations(), stored_version(database)
    if stored > max(known):
        raise NewerSchema(
            f"This data has schema version {stored}, and this chainslo knows versions up to "
            f"{max(known)}. Upgrade chainslo; the data was not changed."
        )
    for version, statements in known.items():
        if version > stored:
            for statement in statements:
                database.execute(adapted(_without_unknown_tuning(database, statement)))
            database.execute(
                "INSERT INTO schema_versions SELECT {version:UInt32}, now()", {"version": version}
            )


def _without_unknown_tuning(database: Database, statement: str) -> str:
    """Migration 3 turns off a way of storing strings that 25.8 does not have yet."""
    known = "SELECT 1 FROM system.merge_tree_settings WHERE name = 'string_serialization_version'"
    tuning = ", string_serialization_version = 'single_stream'"
    if tuning in statement and not database.value(known):
        return statement.replace(tuning, "")
    return statement


def _statements(script: str) -> list[str]:
    bare = re.sub(r"^\s*--.*$", "", script, flags=re.MULTILINE).replace("{durable}", _DURABLE)
    return [statement.strip() for statement in bare.split(";\n") if statement.strip()]
