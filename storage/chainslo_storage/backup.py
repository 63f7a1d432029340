"""Backups: a zip file with a manifest, and each table in ClickHouse's Native format.

Tables are restored by column name, so a migration that only adds columns or tables needs nothing
here. One that changes a column's meaning must convert older backups in `restore`.
"""

import io
import json
import zlib
from collections.abc import Generator, Iterator
from datetime import datetime
from typing import IO, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from clickhouse_connect.driver.binding import quote_identifier

from chainslo_storage.database import Database
from chainslo_storage.errors import BadBackup
from chainslo_storage.rollup.queue import requeue_spans
from chainslo_storage.schema import stored_version

_FORMAT = 1
_MANIFEST = "manifest.json"
_CHUNK_BYTES = 2**20
# A restore holds a block in memory.
_SMALL = {"max_block_size": 1024}
_MADE_AGAIN = ("batches", "rolled_batches", "span_places", "rates", "versions")
_LEFT_OUT = {*_MADE_AGAIN, "deletions", "job_members", "schema_versions"}
# Each is copied at its own moment. In this order no run is newer than its spans, and every span
# that retention dropped meanwhile has its seal.
_FIRST = ("runs", "spans", "trace_hours")


class _Pipe(io.RawIOBase):
    """Holds what the zip writer has produced until the reader takes it."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def take(self) -> bytes:
        taken, self._chunks = b"".join(self._chunks), []
        return taken


def back_up(database: Database, now: datetime) -> Iterator[bytes]:
    """Yield a backup that holds every span acknowledged before it began."""
    tables = _tables(database)
    manifest = {
        "format": _FORMAT,
        "schema_version": stored_version(database),
        "made_at": now.isoformat(),
        "tables": tables,
    }
    pipe = _Pipe()
    with ZipFile(pipe, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, indent=2))
        for table in tables:
            with (
                archive.open(f"{table}.native", "w", force_zip64=True) as member,
                database.client() as client,
                client.raw_stream(
                    f"SELECT * FROM {quote_identifier(table)}", None, _SMALL, "Native"
                ) as rows,
            ):
                for chunk in _chunks(rows):
                    member.write(chunk)
                    yield pipe.take()
    yield pipe.take()


def check_backup(file: IO[bytes]) -> dict[str, Any]:
    """Read a backup through, and return its manifest."""
    try:
        with ZipFile(file) as archive:
            if damaged := archive.testzip():
                raise BadBackup(f"The backup is damaged in {damaged}.")
            manifest: dict[str, Any] = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > _FORMAT:
                raise BadBackup("The backup is in a newer format. Upgrade chainslo.")
            for table in manifest["tables"]:
                archive.getinfo(f"{table}.native")
            manifest["schema_version"] = int(manifest["schema_version"])
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise BadBackup(f"This is not a whole chainslo backup: {error}") from None
    return manifest


def restore(database: Database, file: IO[bytes], now: datetime) -> None:
    """Add a backup to what is stored. Restoring one twice changes nothing."""
    manifest = check_backup(file)
    if manifest["schema_version"] > stored_version(database):
        raise BadBackup(
            f"The backup has schema version {manifest['schema_version']}, which is newer than "
            "this server's. Upgrade chainslo."
        )
    # Seals come before spans, lest the rollup meet what is left of an expired trace.
    tables = [table for table in reversed(_tables(database)) if table in manifest["tables"]]
    with ZipFile(file) as archive:
        for table in tables:
            if archive.getinfo(name := f"{table}.native").file_size:
                with archive.open(name) as member:
                    database.insert_stream(table, _chunks(member))
    requeue_spans(database, "true", {}, now)


def _chunks(stream: Any) -> Generator[bytes, None, None]:
    while chunk := stream.read(_CHUNK_BYTES):
        yield chunk


def _tables(database: Database) -> list[str]:
    rows = database.rows(
        "SELECT name FROM system.tables "
        "WHERE database = currentDatabase() AND engine LIKE '%MergeTree' ORDER BY name"
    )
    return [*_FIRST, *(row["name"] for row in rows if row["name"] not in {*_LEFT_OUT, *_FIRST})]
