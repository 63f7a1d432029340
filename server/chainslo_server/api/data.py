"""Backup, restore and deletion."""

from itertools import chain
from tempfile import TemporaryFile
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, StringConstraints

from chainslo_server.api.dependencies import Admin, ServicesDep
from chainslo_storage.backup import back_up, restore
from chainslo_storage.deletion import delete_runs
from chainslo_storage.errors import BadBackup
from chainslo_storage.expiring import restoring

router = APIRouter(tags=["data"], dependencies=[Admin])

_Text = Annotated[str, StringConstraints(min_length=1)]


class Deletion(BaseModel):
    runs: int
    deleted: bool


@router.get("/backup", response_class=StreamingResponse)
def backup(services: ServicesDep) -> StreamingResponse:
    """Everything stored, as a zip file."""
    chunks = back_up(services.database, services.clock())
    # Taking the first chunk here turns a storage fault into a status, not a short file.
    return StreamingResponse(chain([next(chunks)], chunks), media_type="application/zip")


@router.post("/restore", status_code=204)
async def restore_backup(request: Request, services: ServicesDep) -> None:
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
    services.pace.look_within(0)


@router.delete("/runs")
def delete(
    services: ServicesDep,
    run_id: Annotated[list[_Text], Query(default_factory=list)],
    label: Annotated[list[_Text], Query(default_factory=list, description="key:value")],
    dry_run: bool = False,
) -> Deletion:
    """Delete the runs that have one of the ids and all of the labels, with their spans."""
    if not run_id and not label:
        raise HTTPException(400, "Name a run_id or a label.")
    if malformed := [each for each in label if ":" not in each]:
        raise HTTPException(400, f"A label is written key:value, unlike {malformed[0]!r}.")
    labels = [(key, value) for key, _, value in (each.partition(":") for each in label)]
    runs = delete_runs(services.database, run_id, labels, services.clock(), dry_run=dry_run)
    services.pace.look_within(0)
    return Deletion(runs=runs, deleted=not dry_run)
