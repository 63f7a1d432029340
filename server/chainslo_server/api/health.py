"""Probes for an orchestrator."""

from fastapi import APIRouter, HTTPException

from chainslo_collector.committer import Committer
from chainslo_server.api.dependencies import Wired


def health_router(committer: Committer) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        """The process is up."""
        return {"status": "ok"}

    @router.get("/readyz")
    def ready(services: Wired) -> dict[str, str]:
        """Storage answers, and the last write succeeded."""
        services.database.value("SELECT 1")
        if committer.failure:
            raise HTTPException(503, "Spans cannot be stored.")
        return {"status": "ok"}

    return router
