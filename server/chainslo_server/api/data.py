"""Backup, restore and deletion."""

from contextlib import suppress
from itertools import chain
from tempfile import TemporaryFile
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from chainslo_server import actions
from chainslo_server.api.dependencies import ActorDep, Admin, ServicesDep
from chainslo_storage.backup import back_up, restore
from chainslo_storage.errors import BadBackup, StorageError
from chainslo_storage.expiring import restoring

router = APIRouter(tags=["data"], dependencies=[Admin])


class RunsToDelete(BaseModel):
    """For more than a URL can hold."""

    model_config = ConfigDict(extra="forbid")

    run_id: list[str] = []
    label: list[str] = []


class Deletion(BaseModel):
    runs: int
    deleted: bool


@router.get("/backup", response_class=StreamingResponse)
def backup(services: ServicesDep, by: ActorDep) -> StreamingResponse:
    """Everything stored, as a zip file."""
    with suppress(StorageError):  # A full disk must not keep anyone from a backup.
        actions.note(services, by, "backed_up")
    chunks = back_up(services.database, services.clock())
    # Taking the first chunk here turns a storage fault into a status, not a short file.
    return StreamingResponse(chain([next(chunks)], chunks), media_type="application/zip")


@router.post("/restore", status_code=204)
async def restore_backup(request: Request, services: ServicesDep, by: ActorDep) -> None:
    """Add the backup in the request's body to what is stored."""
    try:
        with TemporaryFile(dir=services.data_dir) as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
            held_off = restoring(services.database)(restore)
            await run_in_threadpool(held_off, services.database, file, services.clock())
    except BadBackup as error:
        raise HTTPException(400, str(error)) from None
    except OSError as error:
        raise HTTPException(507, f"Cannot hold the backup: {error.strerror}.") from None
    await run_in_threadpool(actions.note, services, by, "restored")
    services.pace.look_within(0)


@router.delete("/runs")
def delete(
    services: ServicesDep,
    by: ActorDep,
    run_id: Annotated[list[str], Query(default_factory=list)],
    label: Annotated[list[str], Query(default_factory=list, description="key:value")],
    dry_run: bool = False,
    body: RunsToDelete | None = None,
) -> Deletion:
    """Delete the runs that have one of the ids and all of the labels, with their spans."""
    if body:
        run_id, label = run_id + body.run_id, label + body.label
    runs = actions.delete_runs(services, by, run_id, label, dry_run=dry_run)
    return Deletion(runs=runs, deleted=not dry_run)
