"""Who did what."""

from typing import Annotated

from fastapi import APIRouter, Query

from chainslo_server.api.dependencies import Admin, ServicesDep
from chainslo_server.api.listings import Listing, listing
from chainslo_server.api.selections import CalendarDep
from chainslo_storage.audit import Action, latest_actions

router = APIRouter(tags=["audit"], dependencies=[Admin])


@router.get("/audit", response_model=listing("actions", Action))
def audit(
    services: ServicesDep,
    calendar: CalendarDep,
    until: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 200,
) -> Listing:
    """Silences, resolves, deletions, backups, restores and changes of config, newest first."""
    before = calendar.range(None, until)[1] if until else None
    return {"actions": latest_actions(services.database, limit, before)}
