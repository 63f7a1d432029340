"""What a check is given, and what it gives back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from urllib.parse import quote, urlencode

from chainslo_alerts.policy import Policy
from chainslo_analysis.text.wording import rfc3339
from chainslo_storage.alerting.future_times import LONGEST_STEP
from chainslo_storage.alerting.incidents import Incident, Topic
from chainslo_storage.alerting.judged_runs import Thresholds
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.rollup.queue import BEHIND
from chainslo_storage.uptime import Uptime

BY_HAND = "Resolved by hand."
UNFOUNDED = "The runs behind it ended well after all, were judged again, or were deleted."


@dataclass(frozen=True)
class Firing:
    topic: Topic
    severity: str
    summary: str
    link: str
    details: tuple[str, ...] = ()
    opening_rate: float = 0.0
    by_streak: bool = False


@dataclass(frozen=True)
class Cleared:
    topic: Topic
    resolution: str


Finding = Firing | Cleared


@dataclass(frozen=True)
class Situation:
    database: Database
    policy: Policy
    now: datetime
    uptime: Uptime

    backlog: timedelta
    """How long the oldest spans that are not yet in a run have waited."""

    incidents: Mapping[Topic, Incident]
    """Each topic's newest."""

    resolves: Mapping[Topic, datetime]
    """When each topic was last resolved, even if it has opened again since."""

    by_label: bool = False

    @property
    def behind(self) -> bool:
        return self.backlog > BEHIND

    @property
    def thresholds(self) -> Thresholds:
        return replace(self.policy.thresholds(self.behind), by_label=self.by_label)

    def open(self, topic: Topic) -> Incident | None:
        incident = self.incidents.get(topic)
        return incident if incident and incident.firing else None

    def open_of(self, *kinds: str) -> Iterator[Incident]:
        """Yield the open incidents that the policy still watches."""
        for topic, incident in self.incidents.items():
            is_asked = topic.kind in kinds and bool(topic.label) == self.by_label
            if incident.firing and is_asked and self.policy.watches(topic):
                yield incident

    def resolved_at(self, topic: Topic) -> datetime:
        moment = self.resolves.get(topic, EPOCH)
        # One that lies too far ahead to be clamped must not hide every run until then.
        return moment if moment <= self.now + LONGEST_STEP else EPOCH

    def dismissed_at(self, topic: Topic) -> datetime:
        """Return when a topic was resolved by hand. Only what came later can open it again."""
        incident = self.incidents.get(topic)
        return self.resolved_at(topic) if incident and incident.resolution == BY_HAND else EPOCH


def dashboard_link(path: str, **query: str | datetime) -> str:
    """Parameters that are empty are left out."""
    given = {
        key: rfc3339(value.replace(microsecond=0)) if isinstance(value, datetime) else value
        for key, value in query.items()
        if value
    }
    return f"{path}?{urlencode(given, quote_via=quote)}" if given else path
