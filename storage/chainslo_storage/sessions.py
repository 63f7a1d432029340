"""Sessions that ended at a sign-out, for every web process to see."""

from chainslo_storage.database import Database


def end_session(database: Database, session_id: str, expires_at: int) -> None:
    types = {"id": "String", "expires_at": "DateTime('UTC')"}
    database.insert("ended_sessions", types, [(session_id, expires_at)])


def has_ended(database: Database, session_id: str) -> bool:
    sql = "SELECT count() FROM ended_sessions WHERE id = {id:String}"
    return bool(database.value(sql, {"id": session_id}))
