"""The routes that sum runs up."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query

from chainslo_analysis import reports
from chainslo_server.api.dependencies import ServicesDep
from chainslo_server.api.listings import Listing, listing
from chainslo_server.api.selections import CalendarDep, SelectionDep

router = APIRouter(tags=["reports"])


@dataclass(frozen=True)
class Buckets:
    timezone: str
    buckets: list[reports.Bucket]


@router.get("/chains", response_model=listing("chains", reports.ChainSummary))
def chains(services: ServicesDep, calendar: CalendarDep, selection: SelectionDep) -> Listing:
    """Each chain's completion and cost."""
    return {"chains": reports.chains(services.database, calendar, selection)}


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


@router.get("/steps", response_model=listing("steps", reports.FunnelStep))
def steps(services: ServicesDep, selection: SelectionDep) -> Listing:
    """Each step's own rate, and the chain's completion if it never stopped a run."""
    return {"steps": reports.steps(services.database, selection)}


@router.get("/errors", response_model=listing("errors", reports.ErrorClass))
def errors(services: ServicesDep, selection: SelectionDep) -> Listing:
    """Bad runs by the class of their error."""
    return {"errors": reports.errors(services.database, selection)}


@router.get("/endings", response_model=listing("endings", reports.EndingCount))
def endings(services: ServicesDep, selection: SelectionDep) -> Listing:
    """Runs that returned normally with a quiet ending, whether or not it counted."""
    return {"endings": reports.endings(services.database, selection)}


@router.get("/feedback", response_model=listing("feedback", reports.FeedbackSummary))
def feedback(services: ServicesDep, selection: SelectionDep) -> Listing:
    """How many runs got each name of feedback, and how many passed."""
    return {"feedback": reports.feedback(services.database, selection)}


@router.get("/suspects", response_model=listing("suspects", reports.Suspect))
def suspects(services: ServicesDep, selection: SelectionDep) -> Listing:
    """What is associated with a chain's bad runs beyond chance, most harmful first."""
    return {"suspects": reports.suspects(services.database, selection)}


@router.get("/models", response_model=listing("models", reports.ModelUse))
def models(services: ServicesDep, selection: SelectionDep) -> Listing:
    """Calls, failures, tokens and cost by model."""
    return {"models": reports.models(services.database, selection)}


@router.get("/tools", response_model=listing("tools", reports.ToolUse))
def tools(services: ServicesDep, selection: SelectionDep) -> Listing:
    """Calls and failures by tool."""
    return {"tools": reports.tools(services.database, selection)}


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


@router.get("/approvals")
def approvals(
    services: ServicesDep,
    selection: SelectionDep,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> reports.ApprovalList:
    """Decisions on tool calls with their waits, and the tools that ran without one."""
    return reports.approvals(services.database, selection, limit)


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
    require_feedback: Annotated[list[str], Query(default_factory=list)],
    min_completion: Annotated[float | None, Query(ge=0, le=1)] = None,
    not_worse_than: str | None = None,
    min_runs: Annotated[int | None, Query(ge=1)] = None,
    confident: bool = False,
    baseline_environment: str | None = None,
) -> reports.GateAnswer:
    """Whether a chain is fit to deploy. With no threshold, it is held to its objectives."""
    policy = services.policy().of(selection.chain or "")
    if min_completion is None and not_worse_than is None and selection.environment is None:
        selection = replace(selection, environment=policy.environment)
    return reports.check(
        services.database,
        calendar,
        selection,
        min_completion=min_completion,
        not_worse_than=not_worse_than,
        min_runs=min_runs,
        confident=confident,
        require_feedback=require_feedback,
        baseline_environment=baseline_environment,
        objectives=[
            reports.Promise(each.name, each.target, each.under)
            for each in policy.objectives.values()
        ],
    )


@router.get("/notices", response_model=listing("notices", reports.Notice))
def notices(services: ServicesDep, calendar: CalendarDep, selection: SelectionDep) -> Listing:
    """Whatever makes the figures less than whole."""
    return {"notices": reports.notices(services.database, calendar, selection)}
