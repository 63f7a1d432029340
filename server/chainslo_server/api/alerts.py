"""Objectives, incidents, receivers and silences."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from chainslo_alerts.on_call import incidents, objectives, silences, test_page
from chainslo_alerts.on_call.backtest import Backtest, backtest
from chainslo_alerts.receivers.messages import Alert
from chainslo_server import actions
from chainslo_server.api.dependencies import ActorDep, Admin, ServicesDep
from chainslo_server.api.listings import Listing, listing
from chainslo_server.api.selections import CalendarDep
from chainslo_server.config.values import Duration, Share
from chainslo_storage.alerting.silences import Silence

router = APIRouter(tags=["alerts"])

Moment = Annotated[str | None, Query(description="A time ago such as `7d`, or an RFC 3339 time.")]


@dataclass(frozen=True)
class Receivers:
    receivers: list[incidents.ReceiverState]

    config_error: str | None
    """Why the config file on disk is not the one in force."""


class PageTestRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    receiver: str | None = None
    chain: str | None = Field(default=None, description="Test the receivers that its pages go to.")
    hold_seconds: float = Field(default=0, ge=0, le=test_page.LONGEST_HOLD_SECONDS)


class SilenceRequest(BaseModel):
    """Give `duration` or `ends_at`.

    A matcher that is left out matches everything, and an empty one the alerts that have none.
    """

    # A misspelt matcher would otherwise silence every chain.
    model_config = ConfigDict(extra="forbid")

    reason: str
    duration: Duration | None = None
    ends_at: datetime | None = Field(None, description="Without an offset, in `timezone`.")
    chain: str | None = None
    environment: str | None = None
    kind: str | None = None
    alert: str | None = Field(None, description="An alert's id, in place of the matchers.")


@router.get("/slos", response_model=listing("slos", objectives.Slo))
def list_slos(
    services: ServicesDep, chain: str | None = None, environment: str | None = None
) -> Listing:
    """Each objective over its own trailing window."""
    asked = (services.database, services.policy(), services.clock())
    return {"slos": objectives.slos(*asked, chain=chain, environment=environment)}


@router.get("/slos/burn-down", response_model=listing("burn_downs", objectives.BurnDown))
def burn_down(services: ServicesDep, chain: str, environment: str | None = None) -> Listing:
    """The budget that was left at each point of the last window."""
    asked = (services.database, services.policy(), services.clock())
    return {"burn_downs": objectives.burn_downs(*asked, chain, environment)}


@router.get("/alerts", response_model=listing("alerts", incidents.TrackedAlert))
def list_alerts(
    services: ServicesDep,
    calendar: CalendarDep,
    chain: str | None = None,
    environment: str | None = None,
    status: Literal["firing", "resolved"] | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
) -> Listing:
    """Incidents that were open in a period: firing ones first, then newest first."""
    start, end = calendar.range(since, until)
    found = incidents.alerts(
        services.database,
        services.policy(),
        calendar.now,
        chain=chain,
        environment=environment,
        firing=None if status is None else status == "firing",
        since=start,
        until=end,
        limit=limit,
    )
    return {"alerts": found}


@router.get("/alerts/backtest")
def run_backtest(
    services: ServicesDep,
    calendar: CalendarDep,
    chain: str | None = None,
    since: Moment = None,
    until: Moment = None,
    completion: Annotated[Share | None, Query(description="Another target to try.")] = None,
) -> Backtest:
    """What the config in force would have fired over stored runs."""
    start, end = calendar.range(since, until)
    end = min(end or calendar.now, calendar.now)
    database, policy = services.database, services.policy()
    return backtest(database, policy, start, end, chain=chain, completion=completion)


@router.post("/alerts/test", dependencies=[Admin])
def send_test_page(
    services: ServicesDep, by: ActorDep, request: PageTestRequest | None = None
) -> test_page.PageTest:
    """Send a marked test page, and resolve it."""
    return actions.send_test_page(services, by, **(request or PageTestRequest()).model_dump())


@router.post("/alerts/{alert_id}/send-again")
def send_again(services: ServicesDep, by: ActorDep, alert_id: str) -> dict[str, list[str]]:
    """Try once more the receivers that refused or missed it."""
    return {"receivers": actions.send_again(services, by, alert_id)}


@router.post("/alerts/{alert_id}/resolve")
def resolve_alert(services: ServicesDep, by: ActorDep, alert_id: str) -> Alert:
    """Resolve an incident by hand. The runs before now will not open it again."""
    return actions.resolve(services, by, alert_id)


@router.get("/receivers")
def list_receivers(services: ServicesDep) -> Receivers:
    """Each receiver's unsent messages and latest failure."""
    found = incidents.receivers(services.database, services.policy(), services.clock())
    return Receivers(found, services.config_error)


@router.get("/silences", response_model=listing("silences", Silence))
def list_silences(services: ServicesDep) -> Listing:
    """The silences in force."""
    return {"silences": silences.silences(services.database, services.clock())}


@router.post("/silences", status_code=201)
def add_silence(
    services: ServicesDep, by: ActorDep, request: SilenceRequest
) -> silences.NewSilence:
    """Hold back matching alerts. One that is still firing when the silence ends is sent then."""
    return actions.silence(services, by, **request.model_dump())


@router.delete("/silences/{silence_id}")
def end_silence(services: ServicesDep, by: ActorDep, silence_id: str) -> Silence:
    """End a silence now."""
    return actions.end_silence(services, by, silence_id)
