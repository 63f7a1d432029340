"""One request for a page, and what a page answers with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from chainslo_alerts.policy import Policy
from chainslo_analysis import reports
from chainslo_analysis.questions.filters import FILTERS
from chainslo_analysis.questions.selections import select
from chainslo_dashboard.address import Address, Value
from chainslo_dashboard.sources import Sources
from chainslo_storage.database import Database

Node = Any
"""A Dash component, a text, None, or a list of those."""


@dataclass(frozen=True)
class MistypedRange:
    address: Address
    message: str


@dataclass(frozen=True)
class Visit:
    sources: Sources
    address: Address
    policy: Policy
    calendar: reports.Calendar
    origin: str
    narrow: bool
    """The window is as narrow as a phone."""
    mistyped_range: MistypedRange | None = None
    """Then `address` is without its time range."""

    @property
    def database(self) -> Database:
        return self.sources.database

    @property
    def now(self) -> datetime:
        return self.calendar.now

    def selection(self) -> reports.Selection:
        return select(self.calendar, {name: self._filter(name) for name in FILTERS})

    def link(self, path: str, **changes: Value) -> Address:
        """Another page, with this one's filters and time range."""
        return self.address.to(path, FILTERS).set(**changes)

    def runs(self, **changes: Value) -> Address:
        return self.link("/runs", **changes)

    def _filter(self, name: str) -> str | bool | list[str] | None:
        address, kind = self.address, FILTERS[name].type
        if kind is bool:
            return address.word(name, ("true", "false")) == "true" if address.get(name) else None
        return address.get(name) if kind is str else address.all(name)


@dataclass(frozen=True)
class Page:
    title: str
    heading: Node
    body: Sequence[Node]

    controls: Callable[[], Node] = list
    """Not called on a refresh, which must leave an open menu or a half-typed word alone."""

    refresh_seconds: int | None = 20
