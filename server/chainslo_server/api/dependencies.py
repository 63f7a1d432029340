"""What routes ask FastAPI for."""

import secrets
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Request

from chainslo_server.data_folder import read_admin_secret
from chainslo_server.services import Services


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Wired = Annotated[Services, Depends(_services)]


def _require_admin(services: Wired, authorization: Annotated[str, Header()] = "") -> None:
    scheme, _, token = authorization.partition(" ")
    secret = read_admin_secret(services.data_dir)
    if not (
        secret
        and scheme.lower() == "bearer"
        and secrets.compare_digest(token.strip().encode(), secret.encode())
    ):
        raise HTTPException(401, "This needs the admin token.", {"WWW-Authenticate": "Bearer"})


Admin = Depends(_require_admin)
"""For a route's `dependencies`."""
