"""What routes ask FastAPI for."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from chainslo_server.access.gate import Right
from chainslo_server.access.middleware import ACTOR, ROLE, TOKEN_KNOWN
from chainslo_server.services import Services


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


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
    return str(request.scope[ACTOR])


ActorDep = Annotated[str, Depends(_actor)]
"""Who the caller is, on a route that needs `Admin`."""
