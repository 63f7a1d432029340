"""The keys of one chain, which are also the keys of `defaults`."""

from dataclasses import fields
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from chainslo._judging.rules import ChainRules
from chainslo._judging.vocabulary import OPEN_OUTCOMES, Ending, Outcome
from chainslo_server.config.section import Section
from chainslo_server.config.values import (
    Count,
    DollarLimit,
    Duration,
    LongDuration,
    Name,
    Names,
    Share,
    WebAddress,
    listed,
    lowered,
)

_USUAL = ChainRules()


def _final(outcome: Outcome) -> Outcome:
    if outcome in OPEN_OUTCOMES:
        raise ValueError("is not a final outcome, so it is never in the rate. Remove it.")
    return outcome


def _window(window: timedelta) -> timedelta:
    if not timedelta(hours=1) <= window <= timedelta(days=400):
        raise ValueError("is out of range. Write a window from 1h to 400d, such as 28d.")
    return window


Outcomes = Annotated[
    tuple[Annotated[Outcome, BeforeValidator(lowered), AfterValidator(_final)], ...],
    BeforeValidator(listed, json_schema_input_type=Outcome | list[Outcome]),
]
Endings = Annotated[
    tuple[Annotated[Ending, BeforeValidator(lowered)], ...],
    BeforeValidator(listed, json_schema_input_type=Ending | list[Ending]),
]
Level = Annotated[Literal["page", "ticket", "off"], BeforeValidator(lowered)]


class RunawayOver(Section):
    """What one run may use before it is a runaway."""

    calls: Count = _USUAL.runaway_calls
    cost: DollarLimit = _USUAL.runaway_cost


class MaxSpend(Section):
    """Dollars that all runs together may spend in the last hour and the last 24 hours."""

    hour: DollarLimit | None = None
    day: DollarLimit | None = None


class CostObjective(Section):
    """The share of runs that must cost less than `under` dollars."""

    under: DollarLimit
    target: Share


class DurationObjective(Section):
    """The share of runs that must take less than `under`, pauses left out."""

    under: Duration
    target: Share


class SloSettings(Section):
    """A chain's objectives. Set one to null to turn off what `defaults` gives."""

    window: Annotated[LongDuration, AfterValidator(_window)] = timedelta(days=28)
    """The trailing period over which the error budget is counted."""

    environment: Name | None = None
    """Judge only runs from this environment."""

    completion: Share | None = None
    """The share of runs that must end well."""

    cost: CostObjective | None = None
    duration: DurationObjective | None = None

    feedback: dict[Name, Share | None] | None = None
    """By name of feedback: the share that must pass, of the runs that got it."""

    by: Name | None = None
    """A label, each of whose values is also judged apart."""


class Severities(Section):
    """Whether each kind of alert is a page, a ticket or off."""

    completion: Level = "page"
    """A fast burn of the completion objective, and `page_after_failures`."""

    cost: Level = "page"
    """A fast burn of the cost objective."""

    duration: Level = "page"
    """A fast burn of the duration objective."""

    feedback: Level = "page"
    """A fast burn of a feedback objective."""

    slow_burn: Level = "ticket"
    """A slow burn of any objective."""

    budget_spent: Level = "ticket"

    runaway: Level | None = None
    """Unless set, a ticket that becomes a page when a flagged run is still going a minute later."""

    approval_bypass: Level = "ticket"
    spend: Level = "page"
    no_data: Level = "page"

    unjudged: Level = "ticket"
    """Runs arrive, but just miss the name or environment, or are mostly ignored or unpriced."""

    telemetry_lost: Level = "ticket"
    """Read from `defaults` only."""

    storage_down: Level = "page"
    """Read from `defaults` only."""


class Chain(Section):
    """How a chain's runs are judged, and who hears when they go wrong."""

    required_steps: Names = ()
    """A run that returns without each of these having succeeded is incomplete."""

    required_tools: Names = ()
    """A run that returns without each of these having succeeded is incomplete."""

    exempt_steps: Names = ()
    """Branches that rightly skip the required steps and tools."""

    required_feedback: Names = ()
    """A run that completed, and then failed feedback with one of these names, is incomplete."""

    approval_required: Names = ()
    """A call of one of these tools with no approval for its arguments raises a ticket."""

    failure_steps: Names = ()
    """Ways of giving up: a run that entered one of these is incomplete."""

    failure_tools: Names = ()
    """Ways of giving up: a run that called one of these is incomplete."""

    accept: Endings = ()
    """Quiet endings that do not turn a run bad."""

    reject: Endings = ()
    """Quiet endings that turn a run bad, though they are only reported by default."""

    tool_results_ok: Names = ()
    """Tools that fail only by raising, since what they return may describe another error."""

    ignore_errors: Names = ()
    """Runs that end with one of these error types or codes are left out of the rate."""

    good: Annotated[Outcomes, Field(min_length=1)] = _USUAL.good
    """Outcomes that count as good."""

    ignore: Outcomes = ()
    """Outcomes that are left out of the rate."""

    abandon_after: Duration = _USUAL.abandon_after
    """A running run is abandoned after this long without a heartbeat."""

    stall_after: Duration = _USUAL.stall_after
    """A running run is abandoned after this long without a span ending."""

    max_wait: LongDuration = _USUAL.max_wait
    """A paused run is abandoned after this long."""

    loop_repeats: Annotated[int, Field(ge=2, le=1000)] = _USUAL.loop_repeats
    """A block of calls that occurs this many times back to back is a loop."""

    loop_ignore: Names = ()
    """Tools that repeat by design."""

    runaway_over: RunawayOver = RunawayOver()

    no_data_after: Duration | None = None
    """Alert when the chain sends nothing for this long."""

    max_spend: MaxSpend | None = None

    page_after_failures: Annotated[int, Field(ge=1, le=100)] | None = None
    """Page on this many bad runs in a row, for chains too quiet for the usual rule."""

    runbook: WebAddress | None = None
    """Linked from every alert."""

    slo: SloSettings | None = None
    severities: Severities = Severities()

    notify: Names | None = None
    """The receivers of this chain's alerts. Unless set, all of them."""

    def rules(self) -> ChainRules:
        values = dict(self) | {f"runaway_{key}": limit for key, limit in self.runaway_over}
        return ChainRules(**{rule.name: values[rule.name] for rule in fields(ChainRules)})
