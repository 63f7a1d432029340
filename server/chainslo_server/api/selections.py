"""The query parameters that every report shares."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request
from pydantic import Field, create_model

from chainslo_analysis.questions.filters import FILTERS
from chainslo_analysis.questions.selections import select
from chainslo_analysis.reports import BadQuestion, Calendar, Selection
from chainslo_analysis.text.near_names import closest
from chainslo_server.api.dependencies import ServicesDep

_fields: dict[str, Any] = {
    name: (each.type | None, Field(None, description=each.help)) for name, each in FILTERS.items()
}
_Filters = create_model("Filters", **_fields)


async def _calendar(services: ServicesDep) -> Calendar:
    return Calendar(services.clock(), services.config.current.zone)


CalendarDep = Annotated[Calendar, Depends(_calendar)]


async def _selection(
    request: Request,
    calendar: CalendarDep,
    filters: Annotated[_Filters, Query()],  # type: ignore[valid-type]
) -> Selection:
    _refuse_misspelt(request)
    return select(calendar, dict(filters))


SelectionDep = Annotated[Selection, Depends(_selection)]


def _refuse_misspelt(request: Request) -> None:
    """A filter that was ignored would pass every run off as the ones asked for."""
    own = {parameter.alias for parameter in request.scope["route"].dependant.query_params}
    for name in request.query_params.keys() - own - FILTERS.keys():
        longer = (known for known in FILTERS if known.startswith(name))
        meant = closest(name, FILTERS, cutoff=0.75) or next(longer, None)
        if meant and len(name) > 2:
            raise BadQuestion(f"There is no filter {name!r}. Did you mean {meant}?")
