"""A run of a test, with the fields that the API gives."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from chainslo._judging.facts import Approval, Feedback
from chainslo._judging.spans import PlacedSpan
from chainslo._judging.vocabulary import (
    OPEN_OUTCOMES,
    RATE_LIMIT_ERROR,
    TIMEOUT_ERROR,
    Kind,
    Outcome,
)
from chainslo._trials.runs import LocalRun

_IN_TREE = (Kind.ATTEMPT, Kind.STEP, Kind.MODEL, Kind.TOOL)
_MOST_LINES = 60


class RecordedRun:
    """`docs/sql.md` explains the fields. `steps`, `tools` and `models` are lists of records."""

    __module__ = "chainslo.testing"

    def __init__(self, run: LocalRun) -> None:
        facts, judged, self._spans = run
        loop = facts.runaway
        self.run_id, self.chain = facts.run_id, facts.chain
        self.outcome, self.verdict = str(judged.outcome), judged.verdict
        self.started_at = _time(facts.started_at)
        self.ended_at = None if judged.outcome in OPEN_OUTCOMES else _time(facts.ended_at)
        is_waiting = judged.outcome == Outcome.WAITING
        self.waiting_since = _time(facts.attempts[-1].ended_at) if is_waiting else None
        self.duration_seconds, self.waited_seconds = facts.active_seconds, facts.waited_seconds
        self.attempts, self.replaced = len(facts.attempts), facts.replaced

        self.stopped_at, self.open_step = judged.stopped_at or None, judged.open_step or None
        self.stopped_tool = judged.stopped_tool or None
        self.abandoned_by = judged.abandoned_by or None
        self.error, self.error_type = _error_class(run) or None, judged.error_type or None
        self.error_code, self.http_status = facts.error_code or None, facts.http_status or None
        self.error_location, self.ending = facts.error_location or None, facts.ending or None
        self.cap, self.reason = facts.cap or None, facts.reason or None

        self.model_calls, self.model_errors = facts.model_calls, facts.model_errors
        self.tool_calls, self.tool_errors = facts.tool_calls, facts.tool_errors
        self.input_tokens, self.output_tokens = facts.input_tokens, facts.output_tokens
        self.cached_tokens, self.reasoning_tokens = facts.cached_tokens, facts.reasoning_tokens
        self.cost_usd, self.unpriced_calls = facts.cost_usd, facts.unpriced_calls

        self.runaway, self.runaway_reason = bool(loop.runaway), loop.runaway or None
        self.loop_block, self.loop_count = list(loop.loop_block), loop.loop_count
        self.loop_started_at = _time(loop.loop_started_at) if loop.loop_count else None
        self.loop_ended_at, self.loop_cost_usd = _time(loop.loop_ended_at), loop.loop_cost_usd
        self.repeated_effects = facts.repeated_effects
        self.approvals = list(map(_approval, facts.approvals))
        self.approval_bypasses = facts.approval_bypasses
        self.feedback = list(map(_feedback, judged.feedback))

        self.user_run_id = facts.user_run_id or None
        self.conversation_id = facts.conversation_id or None
        self.service, self.version = facts.service or None, facts.version or None
        self.environment, self.host = facts.environment or None, facts.host or None
        self.framework, self.source = facts.framework or None, facts.source
        self.labels, self.other_ids = facts.labels, dict(facts.other_ids)
        self.steps, self.tools, self.models = judged.steps, facts.tools, facts.models

    def __repr__(self) -> str:
        where = f" at {self.stopped_at}" if self.stopped_at else ""
        return f"<{self.outcome} run of {self.chain}{where}>"

    def __str__(self) -> str:
        """Its steps and calls, as a tree."""
        causes = {
            "at": self.stopped_at,
            "error": self.error,
            "cap": self.cap,
            "runaway": self.runaway_reason,
            "repeated": ", ".join(self.repeated_effects),
            "unapproved": ", ".join(self.approval_bypasses),
        }
        said = "".join(f"; {title} {text}" for title, text in causes.items() if text)
        lines = list(_tree([span for span in self._spans if span.kind in _IN_TREE]))
        if len(lines) > _MOST_LINES:
            half = _MOST_LINES // 2
            lines[half:-half] = [f"  ... {len(lines) - _MOST_LINES:,} more"]
        return "\n".join([f"{self.chain}: {self.outcome}{said}", *lines])


def _tree(spans: list[PlacedSpan]) -> Iterator[str]:
    known = {span.row.span_id for span in spans}
    children: dict[int, list[PlacedSpan]] = defaultdict(list)
    for span in reversed(spans):
        children[span.row.parent_id if span.row.parent_id in known else 0].append(span)
    pending = [(span, 1) for span in children[0]]
    while pending:
        span, depth = pending.pop()
        row = span.row
        name = "" if span.kind == Kind.ATTEMPT else row.name
        problem = row.error_type or row.flaw.removeprefix("none")
        ending = row.outcome + (f" ({problem})" if problem else "")
        yield f"{'  ' * depth}{f'{span.kind} {name}'.rstrip()}: {ending}"
        pending += [(child, depth + 1) for child in children[row.span_id]]


def _error_class(run: LocalRun) -> str:
    """As storage works it out in SQL, where it also groups by it. A test holds the two equal."""
    facts, judged, _ = run
    kind, code, status = judged.error_type, facts.error_code, facts.http_status
    if judged.outcome == Outcome.COMPLETED or not (kind or status in (408, 429, 504)):
        return str(judged.outcome) if judged.verdict == "bad" else ""
    if (kind and kind == facts.ending) or judged.outcome == Outcome.INCOMPLETE:
        return kind
    statuses = () if code else (str(status), kind)
    if "429" in statuses or re.search(RATE_LIMIT_ERROR, code or kind):
        return "rate_limit"
    if "408" in statuses or "504" in statuses or re.search(TIMEOUT_ERROR, code or kind):
        return "timeout"
    return code or kind


def _approval(given: Approval) -> dict[str, Any]:
    return {
        "tool": given.tool,
        "digest": given.digest,
        "approved": given.approved,
        "by": given.given_by or None,
        "reason": given.reason or None,
        "asked_at": _time(given.asked_at),
        "decided_at": _time(given.decided_at),
        "waited_seconds": (given.decided_at - given.asked_at) / 1e6 if given.asked_at else None,
    }


def _feedback(given: Feedback) -> dict[str, Any]:
    return {
        "name": given.name,
        "passed": given.passed,
        "score": given.score,
        "by": given.given_by or None,
        "note": given.note or None,
        "step": given.step or None,
        "given_at": _time(given.given_at),
    }


def _time(microseconds: int) -> datetime | None:
    epoch = datetime.fromtimestamp(0, UTC)
    return epoch + timedelta(microseconds=microseconds) if microseconds else None
