"""The routes that give runs one by one."""

from itertools import chain as joined
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from chainslo_analysis import reports
from chainslo_server.api.dependencies import ServicesDep
from chainslo_server.api.selections import SelectionDep

router = APIRouter(tags=["runs"])

_MEDIA_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/x-ndjson",
    "spreadsheet": "text/csv; charset=utf-8",
}


@router.get("/runs")
def runs(
    services: ServicesDep,
    selection: SelectionDep,
    sort: reports.Sort = "newest",
    limit: int = 100,
    cursor: str | None = None,
) -> reports.RunPage:
    """A page of runs. Pass its `next` as `cursor` for the following one."""
    return reports.runs(services.database, selection, sort, limit, cursor=cursor)


@router.get("/runs/{run_id:path}")
def run(
    services: ServicesDep,
    run_id: str,
    chain: str | None = None,
    environment: str | None = None,
    span: Annotated[str | None, Query(description="Give only this span, in full.")] = None,
) -> reports.RunDetail:
    """One run, by its id or by the `run_id` that the agent gave it."""
    detail = reports.run_detail(
        services.database, run_id, chain=chain, environment=environment, span_id=span
    )
    if detail is None:
        raise HTTPException(404, f"There is no run with the id {run_id!r}.")
    return detail


@router.get("/runaways")
def runaways(
    services: ServicesDep, selection: SelectionDep, limit: int = 100
) -> reports.RunawayList:
    """Runs that loop or pass `runaway_over`, those still running first."""
    return reports.runaways(services.database, selection, limit)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
def export(
    services: ServicesDep,
    selection: SelectionDep,
    form: Annotated[reports.ExportFormat, Query(alias="format")] = "csv",
    sort: reports.Sort = "oldest",
) -> StreamingResponse:
    """Every selected run."""
    pieces = reports.export(services.database, selection, form, sort)
    suffix = "jsonl" if form == "jsonl" else "csv"
    # Until the first piece is out, a failure can still be a status code.
    return StreamingResponse(
        joined([next(pieces)], pieces),
        media_type=_MEDIA_TYPES[form],
        headers={
            "Content-Disposition": f'attachment; filename="runs.{suffix}"',
            "X-Content-Type-Options": "nosniff",
        },
    )
