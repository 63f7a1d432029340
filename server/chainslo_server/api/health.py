"""Probes for an orchestrator. They need no token, so they give no detail."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, HTTPException

from chainslo_collector.committer import Committer
from chainslo_server.api.dependencies import ServicesDep
from chainslo_storage.errors import StorageError

_ANSWER_WITHIN_SECONDS = 5


def health_router(committer: Committer | None) -> APIRouter:
    router = APIRouter(tags=["health"])
    # A thread of its own, which slow reports cannot take, and all that hung storage can tie up.
    prober = ThreadPoolExecutor(1, thread_name_prefix="chainslo-probe")

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        """The process is up."""
        return {"status": "ok"}

    @router.head("/readyz", include_in_schema=False)
    @router.get("/readyz")
    async def ready(services: ServicesDep) -> dict[str, str]:
        """Storage answers, and the last write succeeded."""
        if committer and committer.failure:
            raise _not_ready("Spans cannot be stored.")
        try:
            async with asyncio.timeout(_ANSWER_WITHIN_SECONDS):
                await asyncio.wrap_future(prober.submit(services.database.value, "SELECT 1"))
        except (StorageError, TimeoutError):
            raise _not_ready("Storage does not answer.") from None
        return {"status": "ok"}

    return router


def _not_ready(why: str) -> HTTPException:
    return HTTPException(503, why, {"Retry-After": "5"})
