"""What the server hands alerting: objectives, limits and receivers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, time, timedelta, tzinfo
from enum import StrEnum
from functools import cached_property
from typing import Final

from chainslo._judging.patterns import is_among, key_for
from chainslo_alerts.receivers.base import Receiver
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.alerting.judged_runs import (
    OBJECTIVES,
    Threshold,
    Thresholds,
    feedback_name,
)
from chainslo_storage.team_view import Sight

PAGE: Final = "page"
TICKET: Final = "ticket"
OFF: Final = "off"


class AlertKind(StrEnum):
    COMPLETION = "completion"
    COST = "cost"
    DURATION = "duration"
    FEEDBACK = "feedback"
    BUDGET_SPENT = "budget_spent"
    RUNAWAY = "runaway"
    APPROVAL_BYPASS = "approval_bypass"
    SPEND = "spend"
    NO_DATA = "no_data"
    UNJUDGED = "unjudged"
    TELEMETRY_LOST = "telemetry_lost"
    STORAGE_DOWN = "storage_down"


class UnjudgedBy(StrEnum):
    """Why runs escape an alert or a rule: the `rule` of an `unjudged` alert."""

    CHAIN = "chain"
    ENVIRONMENT = "environment"
    IGNORED = "ignored"
    UNPRICED = "unpriced"
    TOO_MANY_CHAINS = "too_many_chains"


@dataclass(frozen=True)
class Objective:
    name: str
    target: float

    under: float | None = None
    """Dollars for cost, and seconds for duration."""

    @property
    def budget(self) -> float:
        return round(1 - self.target, 15)

    @property
    def kind(self) -> str:
        return AlertKind.FEEDBACK.value if feedback_name(self.name) else self.name


def missed_filter(objective: str) -> dict[str, str]:
    """Return what the list of runs needs, to show those that missed an objective first."""
    if name := feedback_name(objective):
        return {"feedback_failed": name}
    return {"outcome": "bad"} if objective == AlertKind.COMPLETION else {"sort": objective}


@dataclass(frozen=True)
class ChainPolicy:
    objectives: Mapping[str, Objective]
    window: timedelta
    environment: str | None
    page_after_failures: int | None
    no_data_after: timedelta | None

    max_spend: Mapping[str, float]
    """Dollars by period: hour or day."""

    runbook: str | None
    notify: tuple[str, ...] | None

    severities: Mapping[str, str]
    """By kind, and for `slow_burn`. Without an entry, a runaway's depends on the run."""

    by: str | None = None
    requires_approvals: bool = False

    @property
    def completion_target(self) -> float | None:
        objective = self.objectives.get(AlertKind.COMPLETION)
        return objective.target if objective else None

    @property
    def watches_outcomes(self) -> bool:
        return bool(self.objectives or self.page_after_failures)

    @property
    def sets_alerts(self) -> bool:
        return self.watches_outcomes or bool(self.no_data_after or self.max_spend)

    def covers(self, environment: str) -> bool:
        return self.environment in (None, environment)

    def threshold(self) -> Threshold:
        under = {name: objective.under for name, objective in self.objectives.items()}
        return Threshold(under.get(AlertKind.COST), under.get(AlertKind.DURATION), self.by)


@dataclass(frozen=True)
class Route:
    receiver: Receiver
    severities: tuple[str, ...]


@dataclass(frozen=True)
class DigestSchedule:
    receivers: tuple[str, ...]
    weekday: int
    at: time
    environment: str | None = None


@dataclass(frozen=True)
class TeamPolicy:
    chains: tuple[str, ...]
    receivers: tuple[str, ...]


@dataclass(frozen=True)
class Policy:
    defaults: ChainPolicy
    chains: Mapping[str, ChainPolicy]
    routes: Mapping[str, Route]

    max_spend: Mapping[str, float]
    """For all chains together."""

    base_url: str
    evaluate_every: timedelta
    heartbeat_url: str | None = field(default=None, repr=False)
    digest: DigestSchedule | None = None
    zone: tzinfo = UTC

    patterns: Mapping[str, ChainPolicy] = field(default_factory=dict)
    """In the order in which they are tried."""

    teams: Mapping[str, TeamPolicy] = field(default_factory=dict)

    def teams_of(self, chain: str) -> set[str]:
        return {name for name, team in self.teams.items() if is_among(chain, team.chains)}

    def may_mention(self, other: str, *, in_alert_of: str) -> bool:
        """Only if all who can read that chain's alerts can see the other chain too."""
        return self.teams_of(in_alert_of) <= self.teams_of(other)

    def may_hear(self, receiver: str, chain: str) -> bool:
        """A team's receiver hears only of its chains."""
        owners = [team for team in self.teams.values() if receiver in team.receivers]
        return not owners or any(is_among(chain, team.chains) for team in owners)

    def within(self, sight: Sight) -> "Policy":
        """Without the other teams' chains and receivers."""
        theirs = {name for team in self.teams.values() for name in team.receivers}
        theirs -= {
            name
            for team in sight.teams
            if team in self.teams
            for name in self.teams[team].receivers
        }
        return replace(
            self,
            chains={name: each for name, each in self.chains.items() if sight.sees(name)},
            routes={name: each for name, each in self.routes.items() if name not in theirs},
            max_spend={},
        )

    def of(self, chain: str) -> ChainPolicy:
        own = self.chains.get(chain) or self.patterns.get(key_for(chain, self.patterns) or "")
        return own or self.defaults

    @property
    def targets(self) -> dict[str, float | None]:
        """Completion targets, by name or pattern."""
        return {
            key: each.completion_target for key, each in {**self.chains, **self.patterns}.items()
        }

    def each(self) -> tuple[ChainPolicy, ...]:
        return (self.defaults, *self.chains.values(), *self.patterns.values())

    @cached_property
    def objective_names(self) -> tuple[str, ...]:
        named = {name for chain in self.each() for name in chain.objectives}
        return (*OBJECTIVES, *sorted(filter(feedback_name, named)))

    @property
    def limits_spend(self) -> bool:
        return bool(self.max_spend) or any(chain.max_spend for chain in self.each())

    def thresholds(self, behind: bool = False) -> Thresholds:
        usual = self.defaults.threshold()
        own = {name: chain.threshold() for name, chain in self.chains.items()}
        unusual = {name: one for name, one in own.items() if one != usual or self.patterns}
        patterns = {key: chain.threshold() for key, chain in self.patterns.items()}
        return Thresholds(usual, unusual, behind, self.objective_names[len(OBJECTIVES) :], patterns)

    def severity(self, topic: Topic, unless_set: str = TICKET) -> str:
        key = topic.rule if topic.rule == "slow_burn" else topic.family
        return self.of(topic.chain).severities.get(key, unless_set)

    def recipients(self, chain: str, severity: str) -> tuple[str, ...]:
        notify = self.of(chain).notify
        return tuple(
            name
            for name, route in self.routes.items()
            if severity in route.severities
            and (notify is None or name in notify)
            and self.may_hear(name, chain)
        )

    def watches(self, topic: Topic) -> bool:
        """Say whether this policy can raise an alert on a topic."""
        chain = self.of(topic.chain)
        if self.severity(topic) == OFF:
            return False
        if topic.family in (*OBJECTIVES, AlertKind.FEEDBACK):
            by_streak = (
                topic[:2] == (AlertKind.COMPLETION, "fast_burn") and chain.page_after_failures
            )
            set_up = topic.kind in chain.objectives or bool(by_streak)
            if topic.label:
                set_up = topic.kind in chain.objectives and topic.label.startswith(f"{chain.by}:")
            return set_up and chain.covers(topic.place)
        if topic.kind == AlertKind.BUDGET_SPENT:
            return topic.rule in chain.objectives and chain.covers(topic.environment)
        if topic.kind == AlertKind.APPROVAL_BYPASS:
            return chain.requires_approvals
        if topic.kind == AlertKind.SPEND:
            return topic.rule in (chain.max_spend if topic.chain else self.max_spend)
        if topic.kind == AlertKind.NO_DATA:
            return bool(chain.no_data_after) and topic.environment == (chain.environment or "")
        return topic.kind != AlertKind.UNJUDGED or self._needs_to_see(topic)

    def _needs_to_see(self, topic: Topic) -> bool:
        """Say whether an alert or a rule is set up that the topic's runs would escape."""
        chain = self.of(topic.chain)
        as_written = topic.environment == (chain.environment or "")
        match topic.rule:
            case UnjudgedBy.CHAIN:
                return as_written and topic.chain in self.chains
            case UnjudgedBy.ENVIRONMENT:
                return as_written and (chain.watches_outcomes or bool(chain.no_data_after))
            case UnjudgedBy.IGNORED:
                return chain.watches_outcomes and chain.covers(topic.environment)
            case UnjudgedBy.UNPRICED:
                by_objective = AlertKind.COST in chain.objectives and chain.covers(
                    topic.environment
                )
                return by_objective or bool(chain.max_spend or self.max_spend)
        return chain.sets_alerts
