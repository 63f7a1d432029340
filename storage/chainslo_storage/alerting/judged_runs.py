"""Runs as objectives see them. Times in this package's counts are microseconds since the epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainslo._judging.patterns import as_like
from chainslo_storage.hours import RunTime

OBJECTIVES = ("completion", "cost", "duration")
"""There is also one for each name of feedback, such as `feedback:thumbs`."""

FEEDBACK_OBJECTIVE = "feedback:"

LABEL_MARK = "\x1f"
"""A label's value is judged like an environment, named `ENVIRONMENT`, this, `KEY:VALUE`."""

# An agent whose clock runs ahead must not keep a run in every window until the server catches up.
PLACED = """toUnixTimestamp64Micro(
    if(abandoned_by IN ('stall_after', 'max_wait'), placed_at, least(placed_at, received_at))
)"""

# Per objective: whether a run is judged by it, and whether it has missed it.
PLACED_RUNS = f"""(
    WITH arrayFirstIndex(each -> like(chain, each), {{patterns:Array(String)}}) AS pattern,
        indexOf({{chains:Array(String)}}, chain) AS named,
        if(named = 0 AND pattern > 0, length({{chains:Array(String)}}) + pattern, named) + 1 AS own,
        {{label_keys:Array(String)}}[own] AS label_key
    SELECT
        * REPLACE (if(
            {{by_label:Bool}},
            concat(environment, '{LABEL_MARK}', label_key, ':', labels[label_key]),
            environment
        ) AS environment),
        {PLACED} AS placed,
        outcome = 'running' OR ({{behind:Bool}} AND outcome = 'abandoned') AS going,
        outcome = 'waiting' AS paused,
        verdict = 'bad' AND NOT going AS completion_missed,
        cost_usd >= {{cost_under:Array(Float64)}}[own] AS cost_missed,
        active_seconds >= {{duration_under:Array(Float64)}}[own] AS duration_missed,
        true AS completion_judged,
        cost_missed OR unpriced_calls = 0 AS cost_judged,
        true AS duration_judged,
        arrayMap(name -> concat('{FEEDBACK_OBJECTIVE}', name), feedback.name) AS feedback_of,
        arrayFilter((_, passed) -> passed IS NOT NULL, feedback_of, feedback.passed)
            AS feedback_judged,
        arrayFilter((_, passed) -> ifNull(NOT passed, 0), feedback_of, feedback.passed)
            AS feedback_missed
    FROM current_runs
    WHERE placed_at > fromUnixTimestamp64Micro({{oldest:Int64}}, 'UTC')
        AND (NOT {{by_label:Bool}} OR label_key != '' AND labels[label_key] != '')
)"""
JUDGED_RUNS = f"(SELECT * FROM {PLACED_RUNS} WHERE verdict != 'ignored')"

JUST_BEFORE_PLACED = RunTime("(placed - 1)", is_start=False)
"""A range of runs leaves out its first moment, and holds its last."""

_NO_LIMIT = 1e300


class Series(NamedTuple):
    """The runs that are judged together."""

    chain: str
    environment: str


class Threshold(NamedTuple):
    cost: float | None = None
    duration: float | None = None
    by: str | None = None


@dataclass(frozen=True)
class Thresholds:
    defaults: Threshold = field(default_factory=Threshold)
    chains: Mapping[str, Threshold] = field(default_factory=dict)

    behind: bool = False
    """The rollup is behind, so an abandoned run may only have heartbeats still in the queue."""

    feedback: tuple[str, ...] = ()
    """The feedback objectives of all chains."""

    patterns: Mapping[str, Threshold] = field(default_factory=dict)

    by_label: bool = False
    """Count the values of each chain's `slo.by`, in place of the whole chains."""

    def parameters(self, oldest: int) -> dict[str, Any]:
        """Return the values that `JUDGED_RUNS` needs, to read runs placed after `oldest`."""
        each = (self.defaults, *self.chains.values(), *self.patterns.values())
        return {
            "chains": list(self.chains),
            "cost_under": [threshold.cost or _NO_LIMIT for threshold in each],
            "duration_under": [threshold.duration or _NO_LIMIT for threshold in each],
            "patterns": list(map(as_like, self.patterns)),
            "label_keys": [threshold.by or "" for threshold in each],
            "by_label": self.by_label,
            "behind": self.behind,
            "oldest": oldest,
        }


def split_label(environment: str) -> tuple[str, str | None]:
    place, _, label = environment.partition(LABEL_MARK)
    return place, label or None


def feedback_name(objective: str) -> str | None:
    """Return `thumbs` for `feedback:thumbs`, and None for an objective of another kind."""
    name = objective.removeprefix(FEEDBACK_OBJECTIVE)
    return None if name == objective else name


def per_objective(column: str, objective: str) -> str:
    """Return SQL for `missed` or `judged`, by the objective that the SQL `objective` names."""
    return (
        f"multiIf({objective} = 'cost', cost_{column}, "
        f"{objective} = 'duration', duration_{column}, "
        f"{objective} = 'completion', completion_{column}, has(feedback_{column}, {objective}))"
    )
