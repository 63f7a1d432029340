"""What receivers are sent, and what the API returns."""

from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

from chainslo_analysis.text import wording
from chainslo_storage.alerting.digests import DigestRow
from chainslo_storage.alerting.incidents import Incident


@dataclass(frozen=True)
class Alert:
    id: str

    chain: str
    """Empty when the alert concerns no single chain."""

    environment: str
    kind: str

    rule: str
    """What tells apart alerts of one kind, such as fast_burn and slow_burn."""

    severity: str
    status: str
    summary: str
    details: tuple[str, ...]
    opened_at: datetime
    resolved_at: datetime | None
    resolution: str | None
    url: str
    runbook: str | None

    escalated: bool
    """It began as a ticket."""

    feedback: str | None = field(default=None, kw_only=True)
    """The name of the feedback whose objective it is about."""

    label: str | None = field(default=None, kw_only=True)
    """`key:value`, if it is about one value of the chain's `slo.by`."""

    runs_url: str | None = field(default=None, kw_only=True)
    """The runs behind it. `url` opens the incident."""

    @property
    def headline(self) -> str:
        if self.status == "resolved":
            return f"[resolved] {self.summary}"
        return f"[{self.severity}] {self.summary}"

    @property
    def lines(self) -> tuple[str, ...]:
        return (self.resolution,) if self.resolution else self.details

    @property
    def links(self) -> dict[str, str]:
        return {"Open in chainslo": self.url} | ({"Runbook": self.runbook} if self.runbook else {})

    def with_note(self, note: str) -> "Alert":
        if self.resolution:
            return replace(self, resolution=f"{self.resolution} {note}")
        return replace(self, details=(*self.details, note))

    def as_json(self) -> dict[str, Any]:
        return {
            key: wording.rfc3339(value) if isinstance(value, datetime) else value
            for key, value in asdict(self).items()
        }


@dataclass(frozen=True)
class Digest:
    id: str
    week: date

    chains: tuple[DigestRow, ...]
    """Worst first."""

    url: str

    @property
    def headline(self) -> str:
        return f"chainslo: the week from Monday {self.week}"

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(map(_week_line, self.chains)) or ("No chain ran.",)

    @property
    def links(self) -> dict[str, str]:
        return {"Open in chainslo": self.url}

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "kind": "digest", "week": str(self.week), "summary": self.headline}


Message = Alert | Digest


def link_of(incident: Incident) -> str:
    """Its runs, without those of later incidents."""
    if incident.firing or "since=" not in incident.link:
        return incident.link
    return f"{incident.link}&until={quote(wording.rfc3339(incident.changed_at))}"


def describe(incident: Incident, base_url: str, runbook: str | None) -> Alert:
    return Alert(
        id=incident.id,
        chain=incident.chain,
        environment=incident.topic.place,
        kind=incident.topic.family,
        rule=incident.rule,
        severity=incident.severity,
        status="firing" if incident.firing else "resolved",
        summary=incident.summary,
        details=incident.details,
        opened_at=incident.opened_at,
        resolved_at=None if incident.firing else incident.changed_at,
        resolution=incident.resolution or None,
        url=f"{base_url}/alerts/{incident.id}",
        runs_url=base_url + link_of(incident),
        runbook=runbook,
        escalated=incident.escalated,
        feedback=incident.topic.feedback,
        label=incident.topic.label,
    )


def _week_line(week: DigestRow) -> str:
    runs = wording.counted(week.runs, "run")
    if week.completion_rate is None:
        parts = [f"{runs}, none decided" if week.runs else "no runs"]
    else:
        parts = [f"{wording.percent(week.completion_rate, trim=True)} completed of {runs}"]
    if week.target is not None:
        parts.append(f"target {wording.target(week.target)}")
    if week.change is not None:
        points = round(week.change * 100, 1)
        parts.append(
            f"{'up' if points > 0 else 'down'} {abs(points):g} points" if points else "level"
        )
    cost = wording.dollars(week.cost_usd)
    if week.unpriced_calls:
        cost += f" plus {wording.counted(week.unpriced_calls, 'unpriced call')}"
    parts.append(cost)
    if week.weakest_step:
        parts.append(f"weakest step {wording.name(week.weakest_step)}")
    return f"{wording.name(week.chain)}: {'; '.join(parts)}."
