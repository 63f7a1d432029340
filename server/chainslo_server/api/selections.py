"""The query parameters that every report shares."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from chainslo_analysis.reports import (
    OUTCOME_CHOICES,
    BadQuestion,
    Calendar,
    Selection,
    parse_labels,
    parse_outcomes,
)
from chainslo_analysis.text.near_names import closest
from chainslo_server.api.dependencies import ServicesDep

_TIME = "A time ago such as `7d`, a date, or an RFC 3339 time."


class ReportRoute(APIRoute):
    """Answers a question that makes no sense with 400 and the cause."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explained(request: Request) -> Response:
            try:
                return await handle(request)
            except BadQuestion as error:
                raise HTTPException(400, str(error)) from None

        return explained


class Filters(BaseModel):
    since: str | None = Field(None, description=f"{_TIME} Default: 7 days before `until`.")
    until: str | None = Field(None, description=f"{_TIME} Default: now.")
    chain: str | None = None
    environment: str | None = None
    version: str | None = None
    framework: str | None = None
    label: list[str] = Field([], description="`key:value`. A run must have each one given.")
    outcome: list[str] = Field([], description=f"Any of: {', '.join(OUTCOME_CHOICES)}.")
    entered: str | None = Field(None, description="A step that the run reached.")
    stopped_at: str | None = None
    error: str | None = Field(None, description="An error's class or type.")
    model: str | None = None
    model_set: str | None = Field(None, description="A group's `value` in a comparison by model.")
    tool: str | None = None
    conversation: str | None = None
    search: str | None = Field(None, description="A whole run, user's run or conversation id.")
    repeated_effect: str | None = Field(None, description="A side-effect tool that ran twice.")
    runaway: bool | None = None
    unpriced: bool | None = Field(None, description="Holds a call with no price.")
    resumed: bool | None = Field(None, description="Had a second attempt.")
    retried: bool | None = Field(None, description="Had one after something other than a pause.")
    paused: bool | None = Field(None, description="Waited for a person at some point.")


async def _calendar(services: ServicesDep) -> Calendar:
    return Calendar(services.clock(), services.config.current.zone)


CalendarDep = Annotated[Calendar, Depends(_calendar)]


async def _selection(
    request: Request, calendar: CalendarDep, filters: Annotated[Filters, Query()]
) -> Selection:
    _refuse_misspelt(request)
    since, until = calendar.range(filters.since, filters.until)
    return Selection(
        since=since,
        until=until,
        labels=parse_labels(filters.label),
        outcomes=parse_outcomes(filters.outcome),
        **filters.model_dump(exclude={"since", "until", "label", "outcome"}),
    )


SelectionDep = Annotated[Selection, Depends(_selection)]


def _refuse_misspelt(request: Request) -> None:
    """A filter that was ignored would pass every run off as the ones asked for."""
    own = {parameter.alias for parameter in request.scope["route"].dependant.query_params}
    for name in request.query_params.keys() - own - Filters.model_fields.keys():
        longer = (known for known in Filters.model_fields if known.startswith(name))
        meant = closest(name, Filters.model_fields, cutoff=0.75) or next(longer, None)
        if meant and len(name) > 2:
            raise BadQuestion(f"There is no filter {name!r}. Did you mean {meant}?")
