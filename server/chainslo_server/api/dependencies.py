"""What routes ask FastAPI for."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from chainslo_server.access.caller import NOBODY, Right
from chainslo_server.access.middleware import ACTOR, CALLER, ROLE, TOKEN_KNOWN
from chainslo_server.services import Services


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    caller = request.scope.get(CALLER, NOBODY)  # The probes have none, and read no run.
    return services.within(
        caller.sight if request.method in ("GET", "HEAD") else caller.acts_within
    )


ServicesDep = Annotated[Services, Depends(_services)]


async def _require_admin(request: Request) -> None:
    if request.scope.get(ROLE) != Right.ADMIN:
        if request.scope.get(TOKEN_KNOWN):
            raise HTTPException(403, "This needs the admin token, and was sent another.")
        raise HTTPException(401, "This needs the admin token.", {"WWW-Authenticate": "Bearer"})


Admin = Depends(_require_admin)
"""For a route's `dependencies`."""

Bearer = Depends(HTTPBearer(auto_error=False))
"""Checks nothing: it tells OpenAPI's readers how to send a token."""


async def _actor(request: Request) -> str:
    if ACTOR not in request.scope:
        raise HTTPException(403, "This needs the admin token, or a sign-in as a team's member.")
    return str(request.scope[ACTOR])


ActorDep = Annotated[str, Depends(_actor)]
"""Who the caller is. It admits admins and members."""
