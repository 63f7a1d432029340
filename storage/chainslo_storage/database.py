"""Connections to ClickHouse: the embedded engine or a server, behind one interface."""

import os
import re
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.binding import format_bind_value, format_str, quote_identifier
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError

from chainslo_storage.engine_folder import claim, write_config
from chainslo_storage.errors import StorageError
from chainslo_storage.replication import make_replicated_database

Parameters = Mapping[str, Any]
Row = dict[str, Any]

DEFAULT_DATABASE = "chainslo"
OLDEST_RELEASE = "25.8"
_SETTINGS = {
    # An acknowledged span must be on disk, not in the server's insert buffer.
    "async_insert": 0,
    # A backfill may touch every day that the collector accepts.
    "max_partitions_per_insert_block": 0,
    # Compiling costs more than it saves on statements this short-lived.
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
    # Room for the values that are too large to be parameters.
    "max_query_size": 2**28,
    # It hashes every subquery once per comparison, which doubles the time to plan a deep statement.
    "optimize_and_compare_chain": 0,
}
_SERVER_SETTINGS = _SETTINGS | {
    "select_sequential_consistency": 1,
    "insert_deduplicate": 0,
    # A replica that is down catches up later, and must not keep a migration from ending.
    "distributed_ddl_output_mode": "null_status_on_timeout",
}
# For the statements that every run costs. Handing them to other threads takes more than it saves.
_ONE_THREAD = {"max_threads": 1}
_IN_PIECES = {"min_insert_block_size_bytes": 2**24, **_ONE_THREAD}
_IDLE_CLIENTS = 8
# A query's parameters travel in form fields, of which a server takes 128 KiB each. A command's are
# percent-encoded in the URL, of which a proxy may take only 8 KiB.
_MOST_IN_FIELDS, _MOST_IN_URL = 100_000, 2000
_PLACEHOLDER = re.compile(r"\{(\w+):([^{}]+)\}")
_PLAIN: dict[str, Any] = {"DateTime*": "int", "Tuple": "tuple"}
_open_embedded: set["Database"] = set()


class Database:
    """A pool of clients, safe to share between threads.

    A client runs one statement at a time, so each call borrows its own: a slow report then never
    holds up an insert. Write values as `{name:Type}` and pass them as parameters.
    """

    sight: object = None
    """What a view of the data leaves out. None for all of it."""

    def __init__(
        self,
        connect: Callable[[str | None], Client],
        name: str,
        *,
        may_lag: bool = False,
        cluster: str | None = None,
    ) -> None:
        self.name = name
        self.may_lag = may_lag
        """A read may miss a recent insert, as when another replica answers."""
        self._connect = connect
        self._idle: list[Client] = []
        self._lock = threading.Lock()
        self._closed = False
        with _translated(), ExitStack() as resources:
            # The embedded engine shuts down with its last client, so this one stays open.
            anchor = connect(None)
            resources.callback(anchor.close)
            if not anchor.min_version(OLDEST_RELEASE):
                raise StorageError(
                    f"It is release {anchor.server_version}, and chainslo needs {OLDEST_RELEASE} "
                    "or later. Nothing was written to it."
                )
            if cluster:
                make_replicated_database(anchor, name, cluster)
            elif not anchor.command(f"EXISTS DATABASE {quote_identifier(name)}"):
                anchor.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(name)}")
            self._resources = resources.pop_all()

    @classmethod
    def embedded(
        cls, folder: Path, name: str = DEFAULT_DATABASE, *, without_reserve: Path | None = None
    ) -> Self:
        """Open the engine in this process. A process can hold one folder at a time.

        `without_reserve` is an empty folder for settings that let it use the last of the disk.
        """
        with ExitStack() as resources:
            claim(folder, name, resources)
            config = write_config(without_reserve or folder, reserve=not without_reserve)

            def connect(database: str | None) -> Client:
                return clickhouse_connect.get_client(
                    interface="chdb",
                    path=str(folder / "clickhouse"),
                    chdb_options={"config-file": str(config.resolve())},
                    database=database,
                    tz_mode="aware",
                    settings=_SETTINGS,
                )

            opened = cls(connect, name)
            resources.enter_context(opened._resources)
            _open_embedded.add(opened)
            resources.callback(_open_embedded.discard, opened)
            opened._resources = resources.pop_all()
            return opened

    @classmethod
    def remote(cls, url: str, name: str | None = None) -> Self:
        """Connect to `http[s]://user:password@host:port/database[?cluster=NAME]`."""
        # No message quotes the URL, or `urlsplit`, since any part of a bad one may be the password.
        try:
            parts = urlsplit(url)
            port, readable = parts.port, "@" not in parts.path + parts.query + parts.fragment
        except ValueError:
            readable = False
        if not readable:
            raise StorageError(
                "The ClickHouse URL cannot be read. Its port must be a number, and special "
                "characters in its password percent-encoded."
            )
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise StorageError(
                "The ClickHouse URL must name its HTTP interface, "
                "as in http://user:password@host:8123/chainslo."
            )

        def connect(database: str | None) -> Client:
            return clickhouse_connect.get_client(
                interface=parts.scheme,
                host=parts.hostname,
                port=port or (8443 if parts.scheme == "https" else 8123),
                username=unquote(parts.username or "default"),
                password=unquote(parts.password or ""),
                database=database,
                autogenerate_session_id=False,
                # This much silence. The driver has a long query send its progress more often.
                send_receive_timeout=120,
                tz_mode="aware",
                settings=_SERVER_SETTINGS,
            )

        name = name or unquote(parts.path.strip("/")) or DEFAULT_DATABASE
        try:
            return cls(
                connect, name, may_lag=True, cluster=dict(parse_qsl(parts.query)).get("cluster")
            )
        except StorageError as error:
            place = parts.netloc.rpartition("@")[2]
            # The cause is the driver's error. A refusal of our own has none.
            message = f"Cannot use ClickHouse at {place}: {error}"
            raise StorageError(message, error.code) from error.__cause__

    @property
    def whole(self) -> "Database":
        """What this is a view of."""
        return self

    def rows(self, sql: str, parameters: Parameters | None = None) -> list[Row]:
        """Run a query. Times come back aware, in UTC unless the query says otherwise."""
        with self.whole.client() as client:
            return list(client.query(*_bound(*self._statement(sql, parameters))).named_results())

    def plain_rows(self, sql: str, parameters: Parameters | None = None) -> Sequence[Any]:
        """Like `rows`, but cheaper: rows are tuples, and times are ticks since the epoch."""
        bound = _bound(*self._statement(sql, parameters))
        with self.whole.client() as client:
            return client.query(*bound, _ONE_THREAD, query_formats=_PLAIN).result_rows

    def column_blocks(self, sql: str, parameters: Parameters) -> Iterator[Sequence[Sequence[Any]]]:
        """Yield the same values by column, a few thousand rows at a time."""
        bound, small = (
            _bound(*self._statement(sql, parameters)),
            {"max_block_size": 8192, **_ONE_THREAD},
        )
        with (
            self.whole.client() as client,
            client.query_column_block_stream(*bound, small, query_formats=_PLAIN) as blocks,
        ):
            yield from blocks

    def value(self, sql: str, parameters: Parameters | None = None) -> Any:
        """Return the first cell of a query's answer, or None if it has no rows."""
        with self.whole.client() as client:
            rows = client.query(*_bound(*self._statement(sql, parameters))).result_rows
        return rows[0][0] if rows else None

    def execute(self, sql: str, parameters: Parameters | None = None) -> None:
        with self.whole.client() as client:
            client.command(*_bound(*self._statement(sql, parameters), _MOST_IN_URL))

    def insert(
        self,
        table: str,
        types: Mapping[str, str],
        rows: Sequence[Sequence[Any]],
        *,
        by_column: bool = False,
    ) -> None:
        """Insert rows whose cells follow `types`, a map of column name to ClickHouse type."""
        if rows:
            names, kinds = list(types), list(types.values())
            with self.whole.client() as client:
                client.insert(
                    table,
                    rows,
                    names,
                    column_type_names=kinds,
                    column_oriented=by_column,
                    settings=_ONE_THREAD,
                )

    def insert_native(self, table: str, columns: Sequence[str], block: bytes) -> None:
        with self.whole.client() as client:
            # Dropping repeats within the block costs a fifth of an insert, and FINAL does it too.
            settings = {"optimize_on_insert": 0, **_ONE_THREAD}
            client.raw_insert(table, columns, block, settings, fmt="Native")

    def insert_stream(self, table: str, chunks: Generator[bytes, None, None]) -> None:
        """Insert Native blocks of any total size, with little memory and no copy on disk."""
        with self.whole.client() as client:
            if self.whole not in _open_embedded:
                client.raw_insert(table, None, chunks, _IN_PIECES, "Native")
                return
            # The driver would write it all to a temporary file.
            out, into = os.pipe()
            with ThreadPoolExecutor(1) as feeder:
                fed = feeder.submit(_feed, into, chunks)
                try:
                    client.command(
                        f"INSERT INTO {table} FROM INFILE '/dev/fd/{out}' FORMAT Native",
                        settings=_IN_PIECES,
                    )
                finally:
                    os.close(out)
                fed.result()

    @contextmanager
    def client(self) -> Iterator[Client]:
        """Borrow a client, for what the methods above do not cover."""
        with _translated():
            with self._lock:
                if self._closed:
                    raise StorageError("The database is closed.")
                client = self._idle.pop() if self._idle else None
            client = client or self._connect(self.name)
            try:
                yield client
            finally:
                self._give_back(client)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for client in idle:
            client.close()
        self._resources.close()

    def _statement(self, sql: str, parameters: Parameters | None) -> tuple[str, Parameters | None]:
        return sql, parameters

    def _give_back(self, client: Client) -> None:
        with self._lock:
            if not self._closed and len(self._idle) < _IDLE_CLIENTS:
                self._idle.append(client)
                return
        client.close()


@contextmanager
def local_engine() -> Iterator[Database]:
    """Lend the embedded engine, for statements that read no stored data.

    A process can hold only one. If none is open, an empty one runs until the block ends.
    """

    def connect(_: str | None) -> Client:
        return clickhouse_connect.get_client(interface="chdb", settings=_SETTINGS)

    if already := list(_open_embedded):
        yield already[0]
    else:
        with closing(Database(connect, "default")) as empty:
            yield empty


def _feed(descriptor: int, chunks: Iterator[bytes]) -> None:
    with os.fdopen(descriptor, "wb") as pipe:
        pipe.writelines(chunks)


def _bound(
    sql: str, parameters: Parameters | None, most_bytes: int = _MOST_IN_FIELDS
) -> tuple[str, dict[str, Any] | None]:
    """If the values are too large to travel as parameters, write them into the statement."""
    # The driver drops a time's fraction and offset. Seconds since the epoch keep both.
    values = {
        name: _epoch_seconds(value) if isinstance(value, datetime) else value
        for name, value in (parameters or {}).items()
    }
    if sum(len(format_bind_value(v).encode()) for v in values.values()) < most_bytes:
        return sql, values or None

    def literal(placeholder: re.Match[str]) -> str:
        value = values[placeholder[1]]
        text = value if isinstance(value, str) else format_bind_value(value)
        written = "NULL" if value is None else format_str(text)
        if placeholder[2].startswith("DateTime64"):
            # A cast from text would guess at the format.
            written = f"toDecimal64({written}, 6)"
        return f"CAST({written} AS {placeholder[2]})"

    return _PLACEHOLDER.sub(literal, sql), None


def _epoch_seconds(moment: datetime) -> str:
    whole = int(moment.astimezone(UTC).replace(microsecond=0).timestamp())
    return f"{max(whole, 0):010d}.{moment.microsecond:06d}"


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, StreamFailureError, OSError) as error:
        raise StorageError(str(error), getattr(error, "code", None)) from error
