"""ClickHouse's Native format, for the few column types that spans are sent as.

The driver encodes an insert all at once. Columns encoded here can be joined end to end, so each
request is encoded as it comes, and waits for its commit as a few strings of bytes.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.driver.common import write_leb128
from clickhouse_connect.driver.insert import InsertContext

STAMP = "DateTime64(6, 'UTC')"

_STRING = get_from_name("String")
_CONTEXT = InsertContext("", ["text"], [_STRING])
_NUMBERS = {
    "UInt8": "B",
    "UInt16": "H",
    "UInt32": "I",
    "UInt64": "Q",
    "Int64": "q",
    STAMP: "q",
    "DateTime64(9, 'UTC')": "q",
}


def encode_column(type_name: str, values: Sequence[Any]) -> bytes:
    """Encode one or more values. Times are whole ticks since the epoch."""
    if len(values) > 1 and values[0] == values[-1] and values.count(values[0]) == len(values):
        return encode_column(type_name, values[:1]) * len(values)
    if type_name == "String":
        return _strings(values)
    if type_name.startswith("FixedString"):
        return b"".join(values)
    return struct.pack(f"<{len(values)}{_NUMBERS[type_name]}", *values)


def block(types: Mapping[str, str], rows: int, columns: Iterable[Iterable[bytes]]) -> bytes:
    """Join each column's encoded pieces, which must add up to `rows` values."""
    header = bytearray()
    write_leb128(len(types), header)
    write_leb128(rows, header)
    parts = [bytes(header)]
    for (name, type_name), pieces in zip(types.items(), columns, strict=True):
        parts += (_strings((name, type_name)), *pieces)
    return b"".join(parts)


def _strings(values: Sequence[str]) -> bytes:
    encoded = bytearray()
    _STRING.write_column(values, encoded, _CONTEXT)
    return bytes(encoded)
