"""The routes that sum runs up."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from chainslo_analysis import reports
from chainslo_server.api.dependencies import ServicesDep
from chainslo_server.api.selections import CalendarDep, SelectionDep

router = APIRouter(tags=["reports"])


@dataclass(frozen=True)
class Chains:
    chains: list[reports.ChainSummary]


@dataclass(frozen=True)
class Buckets:
    timezone: str
    buckets: list[reports.Bucket]


@dataclass(frozen=True)
class Steps:
    steps: list[reports.FunnelStep]


@dataclass(frozen=True)
class Errors:
    errors: list[reports.ErrorClass]


@dataclass(frozen=True)
class Models:
    models: list[reports.ModelUse]


@dataclass(frozen=True)
class Tools:
    tools: list[reports.ToolUse]


@dataclass(frozen=True)
class Notices:
    notices: list[reports.Notice]


@router.get("/chains")
def chains(services: ServicesDep, calendar: CalendarDep, selection: SelectionDep) -> Chains:
    """Each chain's completion and cost."""
    return Chains(reports.chains(services.database, calendar, selection))


@router.get("/completion")
def completion(
    services: ServicesDep,
    calendar: CalendarDep,
    selection: SelectionDep,
    bucket: reports.Period = "week",
) -> Buckets:
    """Completion by period, in the configured time zone."""
    buckets = reports.completion(services.database, calendar, selection, bucket)
    return Buckets(str(calendar.zone), buckets)


@router.get("/steps")
def steps(services: ServicesDep, selection: SelectionDep) -> Steps:
    """Each step's own rate, and the chain's completion if it never stopped a run."""
    return Steps(reports.steps(services.database, selection))


@router.get("/errors")
def errors(services: ServicesDep, selection: SelectionDep) -> Errors:
    """Bad runs by the class of their error."""
    return Errors(reports.errors(services.database, selection))


@router.get("/models")
def models(services: ServicesDep, selection: SelectionDep) -> Models:
    """Calls, failures, tokens and cost by model."""
    return Models(reports.models(services.database, selection))


@router.get("/tools")
def tools(services: ServicesDep, selection: SelectionDep) -> Tools:
    """Calls and failures by tool."""
    return Tools(reports.tools(services.database, selection))


@router.get("/cost")
def cost(
    services: ServicesDep,
    selection: SelectionDep,
    limit: Annotated[int, Query(ge=1, le=10_000, description="Of conversations.")] = 20,
) -> reports.Cost:
    """Cost by chain, step, model and conversation, and the models that have no price."""
    return reports.cost(services.database, selection, limit)


@router.get("/recovery")
def recovery(services: ServicesDep, selection: SelectionDep) -> reports.RecoveryReport:
    """Second attempts, time spent waiting, and side effects that happened twice."""
    return reports.recovery(services.database, selection)


@router.get("/compare")
def compare(
    services: ServicesDep,
    selection: SelectionDep,
    by: Annotated[
        str, Query(description="version, model, framework, environment or label:KEY")
    ] = "version",
    baseline: str | None = None,
) -> reports.Comparison:
    """Groups of one chain's runs, and whether they differ by more than chance."""
    return reports.compare(services.database, selection, by, baseline)


@router.get("/check")
def check(
    services: ServicesDep,
    calendar: CalendarDep,
    selection: SelectionDep,
    min_completion: Annotated[float | None, Query(ge=0, le=1)] = None,
    not_worse_than: str | None = None,
    min_runs: Annotated[int | None, Query(ge=1)] = None,
    confident: bool = False,
) -> reports.GateAnswer:
    """Whether a chain is fit to deploy."""
    return reports.check(
        services.database,
        calendar,
        selection,
        min_completion=min_completion,
        not_worse_than=not_worse_than,
        min_runs=min_runs,
        confident=confident,
    )


@router.get("/notices")
def notices(services: ServicesDep, calendar: CalendarDep, selection: SelectionDep) -> Notices:
    """Whatever makes the figures less than whole."""
    return Notices(reports.notices(services.database, calendar, selection))
