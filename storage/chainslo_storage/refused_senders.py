"""When spans were last refused for their token or their path, which their sender cannot report."""

from datetime import datetime
from typing import Literal, get_args

from chainslo_storage.database import Database
from chainslo_storage.state import read_state, write_state

RefusedFor = Literal["token", "path"]


def note_refusal(database: Database, cause: RefusedFor, at: datetime) -> None:
    write_state(database, f"refused for {cause}", at.isoformat())


def last_refusals(database: Database) -> dict[RefusedFor, datetime]:
    found = {cause: read_state(database, f"refused for {cause}") for cause in get_args(RefusedFor)}
    return {cause: datetime.fromisoformat(at) for cause, at in found.items() if at}
