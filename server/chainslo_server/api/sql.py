"""The route for users' own SQL."""

import threading

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from chainslo_server.api.dependencies import Admin, ServicesDep
from chainslo_server.api.selections import CalendarDep
from chainslo_storage.queries.sql_guard import Refused
from chainslo_storage.queries.user_sql import SqlAnswer, run_sql

router = APIRouter(tags=["sql"])

# Each query has its own limit on memory, so their number needs one too.
_turn = threading.Lock()
_WAIT_SECONDS = 5


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: str
    since: str | None = Field(None, description="Leave out the runs that started before this.")


@router.post("/sql", dependencies=[Admin])
def sql(services: ServicesDep, calendar: CalendarDep, question: Question) -> SqlAnswer:
    """Answer one SELECT on the `runs` and `spans` views."""
    since = calendar.range(question.since, None)[0] if question.since else None
    if not _turn.acquire(timeout=_WAIT_SECONDS):
        raise HTTPException(429, "Another SQL query is running.", {"Retry-After": "5"})
    try:
        return run_sql(services.database, question.query, since)
    except Refused as error:
        raise HTTPException(400, str(error)) from None
    finally:
        _turn.release()
