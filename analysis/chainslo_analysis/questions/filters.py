"""The filters that pick runs. The API, the dashboard and the commands are all built from this.

To add one, list it here, and give storage's `Selection` a field of its name, with its SQL.
"""

from typing import Any, NamedTuple

from chainslo._judging.vocabulary import Outcome

OUTCOME_CHOICES = (*map(str, Outcome), "good", "bad", "ignored", "open")
_TIME = "A time ago (7d, 12h), a date or an RFC 3339 time."


class Filter(NamedTuple):
    title: str
    """What the dashboard calls it."""

    help: str | None = None

    type: Any = str
    """`str`, `bool`, or `list[str]` for one that can be repeated."""


TIME_RANGE = ("since", "until")
FILTERS = {
    "since": Filter("From", f"{_TIME} Default: 7 days before until."),
    "until": Filter("To", f"{_TIME} Default: now."),
    "active_since": Filter("Active since", f"Did anything since then. {_TIME}"),
    "chain": Filter("Chain"),
    "environment": Filter("Environment"),
    "version": Filter("Version"),
    "framework": Filter("Framework"),
    "label": Filter("Label", "key:value. Repeatable; a run must have them all.", list[str]),
    "outcome": Filter("Outcome", f"Any of: {', '.join(OUTCOME_CHOICES)}. Repeatable.", list[str]),
    "entered": Filter("Reached", "A step that the run reached."),
    "stopped_at": Filter("Stopped at"),
    "error": Filter("Error", "An error's class or type."),
    "model": Filter("Model"),
    "model_set": Filter("Models", "A group's `value` in a comparison by model."),
    "tool": Filter("Tool"),
    "tool_failed": Filter("Failed tool", "A tool that failed at least once in the run."),
    "ending": Filter("Ending", "A quiet ending, whether or not it counted."),
    "conversation": Filter("Thread"),
    "search": Filter("Id", "An id of the run, of its conversation or in another tool."),
    "repeated_effect": Filter("Repeated side effect", "A side-effect tool that ran twice."),
    "approval_bypass": Filter("Ran unapproved", "A tool that ran without its approval."),
    "feedback": Filter("Got feedback", "A name of feedback that the run got."),
    "feedback_passed": Filter("Passed feedback", "A name of feedback that the run passed."),
    "feedback_failed": Filter("Failed feedback", "A name of feedback that the run failed."),
    "runaway": Filter("Runaway", type=bool),
    "unpriced": Filter("Unpriced calls", "Holds a call with no price.", bool),
    "resumed": Filter("Resumed", "Had a second attempt.", bool),
    "retried": Filter("Retried", "Had one after something other than a pause.", bool),
    "paused": Filter("Paused", "Waited for a person at some point.", bool),
}

GROUP_FILTERS = {
    "version": "version",
    "model": "model_set",
    "framework": "framework",
    "environment": "environment",
}
"""What a comparison can go by, and the filter that picks the runs of one of its groups."""
