"""What is known of a run before any rule judges it.

Each field is the column of `runs` that has its name. Times are microseconds since the epoch.
"""

from collections.abc import Sequence
from typing import NamedTuple


class AttemptFacts(NamedTuple):
    """One that never ended is `running` or `abandoned`, and ends at its last heartbeat."""

    started_at: int
    ended_at: int
    outcome: str
    stopped_at: str
    error_type: str


class StepFacts(NamedTuple):
    name: str
    outcome: str
    """Of its last execution."""
    executions: int
    failures: int
    retries: int
    start_offset: float
    """Seconds from the run's start."""
    end_offset: float
    seconds: float
    cost_usd: float
    """Without that of the steps inside it."""


class ModelFacts(NamedTuple):
    name: str
    calls: int
    """Those that were answered. The rest are `errors`."""
    errors: int
    failures: int
    """The errors, and the answers that were blocked."""
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


class ToolFacts(NamedTuple):
    name: str
    calls: int
    errors: int


class OtherCost(NamedTuple):
    name: str
    """Of a tool that has a price, or as given to `record_cost()`."""
    cost_usd: float


class Waste(NamedTuple):
    step: str
    model: str
    """Empty for other costs."""
    cost_usd: float


class Runaway(NamedTuple):
    runaway: str = ""
    """Empty, or why the run is one: `loop`, `calls`, `cost` or `repeats`."""
    runaway_severity: str = ""
    """The most that it deserves: `page`, `ticket`, or nothing for what may be polling."""
    flagged_at: int = 0
    """When the span that crossed the line came."""
    loop_block: tuple[str, ...] = ()
    loop_count: int = 0
    loop_started_at: int = 0
    loop_ended_at: int = 0
    """0 while it is still repeating."""
    loop_cost_usd: float = 0.0
    """Spent while it looped; the run's whole cost if it has no repeating block."""


class Feedback(NamedTuple):
    """What a grader, a check or a person said of a run. It is no fact: it comes apart."""

    name: str
    passed: bool | None
    """None if only a score was given."""
    score: float | None = None
    given_by: str = ""
    note: str = ""
    step: str = ""
    given_at: int = 0


class Approval(NamedTuple):
    tool: str
    digest: str
    """Equal for equal arguments within the run. It tells nothing else of them."""
    approved: bool
    given_by: str
    reason: str
    asked_at: int
    """When the run paused for it, or 0 if it did not."""
    decided_at: int


class Facts(NamedTuple):
    trace_id: bytes
    root_id: int
    chain: str
    user_run_id: str
    conversation_id: str
    service: str
    version: str
    environment: str
    host: str
    framework: str
    source: str
    labels: dict[str, str]
    other_ids: list[tuple[str, str]]
    """Other tools, each with an id by which it knows an attempt."""

    # By the agent's clock
    started_at: int
    ended_at: int
    active_seconds: float
    waited_seconds: float
    clock_offset: int
    """Seconds to add to those, to get the server's time. 0 unless the clocks are far apart."""

    # By the server's clock
    received_at: int
    """When its last span came."""
    progress_at: int
    """When it was last seen to get on: a span ended, or its latest attempt began or paused.

    0 in a run that was stored without this and the next three facts, and whose spans had expired.
    """

    replaced: bool
    """New input took the place of its latest attempt's pause."""
    succeeded_steps: list[str]
    succeeded_tools: list[str]
    attempts: list[AttemptFacts]
    ending: str
    """An `Ending` of a run that returned normally, whether or not the chain counts it."""
    ending_step: str
    deciding_tool: str
    """The tool whose error, or cap, ended the latest attempt."""
    error_code: str
    error_location: str
    http_status: int
    cap: str
    reason: str

    spans: int
    model_calls: int
    model_errors: int
    tool_calls: int
    tool_errors: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost_usd: float
    unpriced_calls: int
    unmetered_models: list[str]
    """Those of which a call is unpriced because it reported no usage."""
    unpriced_steps: list[tuple[str, int]]
    """How many unpriced calls each step holds."""
    other_costs: list[OtherCost]
    waste: list[Waste]
    """Spent on failed tries and on a loop's repeats. If the run is bad, so was all the rest."""
    spend: list[tuple[int, float]]
    """Dollars by the minute in which the calls started, in seconds by the server's clock."""
    steps: list[StepFacts]
    """In the order first entered."""
    models: list[ModelFacts]
    tools: list[ToolFacts]
    repeated_effects: list[str]
    """Side-effect tools that took effect, or may have, more than once with the same key."""
    approvals: list[Approval]
    approval_bypasses: list[str]
    """Tools of `approval_required` that ran with no approval for their arguments."""
    bypassed_at: int
    """When the latest such call came, by the server's clock."""
    runaway: Runaway
    """Its fields are columns too."""
    teams: Sequence[str] = ()
    """Whose spans it is made of, if any came with a team's token."""

    @property
    def run_id(self) -> str:
        return self.trace_id.hex() + (f"-{self.root_id:016x}" if self.root_id else "")
