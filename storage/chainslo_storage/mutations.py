"""Removes rows from disk. Replicated tables refuse a subquery here, so keys are written out."""

from collections.abc import Sequence

from chainslo_storage.database import Database, Parameters

# A statement has to fit one of Keeper's nodes.
_KEYS_AT_ONCE = 5000


def delete(database: Database, table: str, where: str, parameters: Parameters) -> None:
    """Rewrite the parts that hold matching rows without them, and wait until that is done."""
    if database.value(f"SELECT 1 FROM {table} WHERE {where} LIMIT 1", parameters):
        _mutate(database, table, where, parameters)


def delete_keys(
    database: Database,
    table: str,
    key: str,
    values: Sequence[bytes | int],
    within: str = "true",
    parameters: Parameters | None = None,
) -> None:
    # A replica that has yet to get the rows would say that there is nothing to do.
    remove = _mutate if database.may_lag else delete
    for at in range(0, len(values), _KEYS_AT_ONCE):
        listed = _listed(values[at : at + _KEYS_AT_ONCE])
        remove(database, table, f"{within} AND {key} IN {listed}", parameters or {})


def delete_traces(
    database: Database, table: str, within: str, chosen: str, parameters: Parameters
) -> None:
    """Of the rows `within` a plain condition, delete the traces whose rows are all `chosen`."""

    def traces(where: str, limit: str = "") -> list[bytes]:
        sql = f"SELECT DISTINCT trace_id FROM {table} WHERE {within} AND {where} {limit}"
        return [trace_id for (trace_id,) in database.plain_rows(sql, parameters)]

    if not traces(f"({chosen})", "LIMIT 1"):
        return
    kept = traces(f"NOT ({chosen})", f"LIMIT {_KEYS_AT_ONCE + 1}")
    if len(kept) <= _KEYS_AT_ONCE:
        others = f"trace_id NOT IN {_listed(kept)}" if kept else "true"
        delete(database, table, f"{within} AND {others}", parameters)
    else:
        doomed = set(traces(f"({chosen})")).difference(traces(f"NOT ({chosen})"))
        delete_keys(database, table, "trace_id", sorted(doomed), within, parameters)


def _listed(values: Sequence[bytes | int]) -> str:
    written = (f"x'{each.hex()}'" if isinstance(each, bytes) else f"{each:d}" for each in values)
    return f"({', '.join(written)})"


def _mutate(database: Database, table: str, where: str, parameters: Parameters) -> None:
    sql = f"ALTER TABLE {table} DELETE WHERE {where} SETTINGS mutations_sync = 1"
    database.execute(sql, parameters)
