"""What changes when ClickHouse keeps several copies of the data."""

import re

from clickhouse_connect.driver.binding import format_str, quote_identifier
from clickhouse_connect.driver.client import Client

from chainslo_storage.errors import StorageError

IS_REPLICATED = """
SELECT (SELECT countIf(engine = 'Replicated') FROM system.databases WHERE name = currentDatabase())
    + countIf(engine LIKE 'Replicated%')
FROM system.tables WHERE database = currentDatabase()
"""
"""ClickHouse Cloud is not among these: it picks its own engine for each table."""

SHARDS = "SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = currentDatabase()"
"""A `Replicated` database is listed as a cluster."""


def replicated(statement: str) -> str:
    """The same table, on every replica."""
    if statement.startswith("DROP TABLE"):  # Its path in Keeper may be needed again at once.
        return f"{statement} SYNC"
    made, is_table = re.subn(r"ENGINE = (\w*MergeTree)", r"ENGINE = Replicated\1", statement)
    # Otherwise it would drop an insert that equals a recent one, as after a deletion and a restore.
    return f"{made}, replicated_deduplication_window = 0" if is_table else made


def make_replicated_database(client: Client, name: str, cluster: str) -> None:
    """A `Replicated` database passes each change of its tables on to the other replicas."""
    shards = client.command(
        f"SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = {format_str(cluster)}"
    )
    if shards != 1:
        found = f"has {shards} shards" if shards else "is not in system.clusters"
        raise StorageError(f"The cluster {cluster!r} {found}. Name one that has a single shard.")
    engines = client.query(f"SELECT engine FROM system.databases WHERE name = {format_str(name)}")
    if not engines.result_rows:
        client.command(
            f"CREATE DATABASE IF NOT EXISTS {quote_identifier(name)} "
            f"ON CLUSTER {quote_identifier(cluster)} ENGINE = Replicated("
            f"{format_str(f'/clickhouse/databases/{name}')}, '{{shard}}', '{{replica}}')"
        )
    elif engines.result_rows[0][0] not in ("Replicated", "Shared"):
        raise StorageError(
            f"The database {name} is not replicated. Name a new one, and restore a backup into it."
        )
