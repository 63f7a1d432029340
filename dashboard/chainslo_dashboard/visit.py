"""One request for a page, and what a page answers with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_alerts.policy import AlertKind, Policy
from chainslo_analysis import reports
from chainslo_dashboard.address import Address, Value
from chainslo_dashboard.sources import Sources
from chainslo_storage.database import Database

Node = Any
"""A Dash component, a text, None, or a list of those."""

TEXT_FILTERS = {
    "chain": "Chain",
    "environment": "Environment",
    "version": "Version",
    "framework": "Framework",
    "stopped_at": "Stopped at",
    "entered": "Reached",
    "error": "Error",
    "model": "Model",
    "model_set": "Models",
    "tool": "Tool",
    "conversation": "Thread",
    "repeated_effect": "Repeated side effect",
    "search": "Id",
}
FLAG_FILTERS = {
    "runaway": "Runaway",
    "unpriced": "Unpriced calls",
    "resumed": "Resumed",
    "retried": "Retried",
    "paused": "Paused",
}
FILTERS = (*TEXT_FILTERS, *FLAG_FILTERS, "label", "outcome")
RANGE = ("since", "until")


@dataclass(frozen=True)
class Visit:
    sources: Sources
    address: Address
    policy: Policy
    calendar: reports.Calendar
    origin: str
    narrow: bool
    """The window is as narrow as a phone."""

    @property
    def database(self) -> Database:
        return self.sources.database

    @property
    def now(self) -> datetime:
        return self.calendar.now

    def selection(self) -> reports.Selection:
        address = self.address
        since, until = self.calendar.range(address.get("since"), address.get("until"))
        filters: dict[str, Any] = {name: address.get(name) for name in TEXT_FILTERS}
        for name in FLAG_FILTERS:
            if address.get(name):
                filters[name] = address.word(name, ("true", "false")) == "true"
        return reports.Selection(
            since=since,
            until=until,
            labels=reports.parse_labels(address.all("label")),
            outcomes=reports.parse_outcomes(address.all("outcome")),
            **filters,
        )

    def link(self, path: str, **changes: Value) -> Address:
        """Another page, with this one's filters and time range."""
        return self.address.to(path, (*FILTERS, *RANGE)).set(**changes)

    def runs(self, **changes: Value) -> Address:
        return self.link("/runs", **changes)

    def target(self, chain: str) -> float | None:
        objective = self.policy.of(chain).objectives.get(AlertKind.COMPLETION)
        return objective.target if objective else None


@dataclass(frozen=True)
class Page:
    title: str
    heading: Node
    body: Sequence[Node]

    controls: Callable[[], Node] = list
    """Not called on a refresh, which must leave an open menu or a half-typed word alone."""

    refresh_seconds: int | None = 20
