"""Runs a user's SELECT, within limits."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_storage.database import Database, local_engine
from chainslo_storage.errors import (
    NOT_IMPLEMENTED,
    OUT_OF_MEMORY,
    TIMEOUT,
    TOO_MUCH_OUTPUT,
    StorageError,
)
from chainslo_storage.queries.sql_guard import PREFIX, Node, Refused, confine, known_functions
from chainslo_storage.queries.sql_views import runs_view, spans_view

MAX_LENGTH = 32_000
MAX_ROWS = 100_000
MAX_SECONDS = 30
MAX_MEMORY = 1_000_000_000
MAX_ANSWER_BYTES = 64_000_000

_NARROW = "Narrow it with --since or a WHERE clause."


@dataclass(frozen=True)
class SqlColumn:
    name: str
    type: str


@dataclass(frozen=True)
class SqlAnswer:
    columns: list[SqlColumn]
    rows: list[list[Any]]
    truncated: bool


def run_sql(database: Database, sql: str, since: datetime | None = None) -> SqlAnswer:
    """Answer a SELECT on `runs` and `spans`, which hold the runs that started from `since`."""
    # The guard is written for the embedded engine's syntax tree, which older servers cannot give.
    with local_engine() as parser:
        tree = _parsed(parser, sql)
        confine(tree, known_functions(parser, database))
        with _blaming_the_query():
            confined = parser.value(
                "SELECT formatQueryFromJSON({tree:String})", {"tree": json.dumps(tree)}
            )
    with _blaming_the_query():
        output = _output(database, _statement(confined, since))
    answer = json.loads(output)
    if "exception" in answer:  # A server that fails late has already said 200.
        raise Refused(_plain(answer["exception"]))
    return SqlAnswer(
        columns=[
            SqlColumn(each["name"].replace(PREFIX, ""), each["type"]) for each in answer["meta"]
        ],
        rows=answer["data"][:MAX_ROWS],
        truncated=len(answer["data"]) > MAX_ROWS,
    )


def _parsed(parser: Database, sql: str) -> Node:
    if len(sql) > MAX_LENGTH:
        raise Refused(f"A query can be at most {MAX_LENGTH:,} characters long.")
    try:
        sql.encode()
        tree: Node = json.loads(parser.value("SELECT parseQueryToJSON({sql:String})", {"sql": sql}))
    except StorageError as error:
        if error.code is None:
            raise
        unsupported = "does not support JSON serialization" in str(error)
        raise Refused("Only a SELECT is allowed." if unsupported else _plain(str(error))) from None
    except (RecursionError, ValueError):
        raise Refused("The query is nested too deeply, or holds text that is not UTF-8.") from None
    return tree


def _statement(confined: str, since: datetime | None) -> str:
    views = {"runs": runs_view(since)}
    if f"{PREFIX}spans" in confined:
        views["spans"] = spans_view(since)
    defined = ", ".join(f"{PREFIX}{name} AS (\n{view}\n)" for name, view in views.items())
    # In the text, not as a session's settings: `readonly` could not be taken back.
    return f"""
        WITH {defined}
        SELECT * FROM (\n{confined}\n) LIMIT {MAX_ROWS + 1}
        SETTINGS readonly = 1, enable_analyzer = 1,
            max_threads = 2, max_execution_time = {MAX_SECONDS},
            max_memory_usage = {MAX_MEMORY}, max_result_bytes = {MAX_ANSWER_BYTES},
            max_bytes_ratio_before_external_group_by = 0, max_bytes_ratio_before_external_sort = 0,
            max_bytes_before_external_sort = {MAX_MEMORY // 8},
            date_time_output_format = 'iso', output_format_json_quote_64bit_integers = 0
    """


def _output(database: Database, statement: str) -> bytes:
    """`spans` joins two tables too large for a hash table. A merge join can sort them on disk."""
    if f"{PREFIX}spans" in statement:
        try:
            with database.client() as client:
                merging = ", join_algorithm = 'full_sorting_merge,hash'"
                # Releases that have these filters would choose a hash join for their sake.
                if "enable_join_runtime_filters" in client.server_settings:
                    merging += ", enable_join_runtime_filters = 0"
                return client.raw_query(statement + merging, fmt="JSONCompact")
        except StorageError as error:
            # Older releases choose a merge for a SEMI or ANTI join too, and then cannot do it.
            if error.code != NOT_IMPLEMENTED:
                raise
    with database.client() as client:
        return client.raw_query(statement, fmt="JSONCompact")


@contextmanager
def _blaming_the_query() -> Iterator[None]:
    """ClickHouse has just answered, so an error with a code is the query's doing."""
    try:
        yield
    except StorageError as error:
        if error.code is None:
            raise
        limits = {
            TIMEOUT: f"The query took over {MAX_SECONDS} seconds. {_NARROW}",
            OUT_OF_MEMORY: f"The query needs over {MAX_MEMORY / 1e6:,.0f} MB of memory. {_NARROW}",
            TOO_MUCH_OUTPUT: f"The answer is over {MAX_ANSWER_BYTES / 1e6:,.0f} MB. {_NARROW}",
        }
        raise Refused(limits.get(error.code) or _plain(str(error))) from None


def _plain(message: str) -> str:
    """Keep the cause and any suggestion, without the statement that ClickHouse quotes."""
    cause = message.rpartition("DB::Exception: ")[2]
    hint = re.search(r"Maybe you meant: \[.*?\]", cause)
    trailer = r"[:.]? (?:[Ii]n scope |while executing |Maybe you|\(version |\(for url )"
    cause = re.split(trailer, cause)[0]
    return f"{cause[:1000].rstrip('.: ')}. {hint[0] if hint else ''}".replace(PREFIX, "").strip()
