"""A run's approvals, and the calls that went without one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from chainslo._judging.effects import calls_that_ran, refused_calls
from chainslo._judging.facts import Approval, AttemptFacts
from chainslo._judging.spans import PlacedSpan, SpanRow, read_facts, start_order
from chainslo._judging.vocabulary import ApprovalOrigin, Kind, Outcome

# With these errors a framework turns a call down before the tool runs.
_NEVER_RAN = (
    *("InvalidArguments", "ToolInvocationError", "ValidationError", "invalid_input"),
    *("UnknownTool", "TOOL_NOT_FOUND", "blocked_by_hook"),
)


@dataclass(eq=False)
class Decision:
    row: SpanRow
    approved: bool
    by: str
    why: str
    origin: str
    call_id: str
    asked_at: int

    @property
    def gist(self) -> tuple[str, int, bool]:
        return self.row.name, _arguments(self.row), self.approved

    def covers(self, call: SpanRow) -> bool:
        row = self.row
        if not self.approved or row.name != call.name:
            return False
        if row.parent_id == call.span_id:  # The tool asked by itself, and may use an edit.
            return True
        # Two machines' clocks cannot say which came first.
        is_in_time = row.started_at <= call.started_at + call.duration_ns or row.host != call.host
        given, used = _arguments(row), _arguments(call)
        return is_in_time and (given == used or not (given and used))


def decisions(spans: Sequence[PlacedSpan], attempts: Sequence[AttemptFacts]) -> list[Decision]:
    """Oldest first. One that a framework reads twice, or that is also given by hand, is one."""
    pauses = [each.ended_at for each in attempts if each.outcome == Outcome.WAITING]
    replies = [span.row.started_at // 1000 for span in spans if span.kind == Kind.MODEL]
    seen: dict[object, Decision] = {}
    for row in (span.row for span in spans if span.kind == Kind.APPROVAL):
        at = row.started_at // 1000
        asked_at = max((pause for pause in pauses if pause <= at), default=0)
        # If a model has spoken since, the pause was for something else.
        if any(asked_at < reply < at for reply in replies):
            asked_at = 0
        found = Decision(row, **read_facts(row.facts), asked_at=asked_at)
        seen.setdefault((found.gist, found.call_id, asked_at) if found.call_id else found, found)
    read = [each for each in seen.values() if each.origin == ApprovalOrigin.FRAMEWORK]
    kept, bare = list(read), list(read)
    tools = {row.name for row in calls_that_ran(spans)}
    for given in (each for each in seen.values() if each.origin != ApprovalOrigin.FRAMEWORK):
        alike = [each for each in bare if each.gist == given.gist]
        if alike:
            same = min(alike, key=lambda each: abs(each.row.started_at - given.row.started_at))
            same.by, same.why = given.by, given.why
            bare.remove(same)
        # The caller's next run may be about something else altogether.
        elif given.origin != ApprovalOrigin.BEFORE_RUN or pauses or given.row.name in tools:
            kept.append(given)
    return sorted(kept, key=lambda each: start_order(each.row))


def as_approvals(found: Sequence[Decision]) -> list[Approval]:
    """A serial number stands for the arguments: a reader could test guesses against a hash."""
    numbers: dict[tuple[str, int], int] = {}

    def digest(decision: Decision) -> str:
        number = numbers.setdefault(decision.gist[:2], len(numbers) + 1)
        return f"{decision.row.trace_id[:6].hex()}{number:04x}"

    return [
        Approval(
            each.row.name,
            digest(each),
            each.approved,
            each.by,
            each.why,
            each.asked_at,
            each.row.started_at // 1000,
        )
        for each in found
    ]


def bypasses(
    spans: Sequence[PlacedSpan], found: Sequence[Decision], required: Collection[str]
) -> list[SpanRow]:
    """One approval covers one successful call, and its failed tries."""
    unused, refused, uncovered = list(found), refused_calls(spans), []
    calls = [row for row in calls_that_ran(spans) if row.name in required]
    ids = {row.span_id: row.name for row in calls}
    for call in sorted(calls, key=start_order):
        is_inner = ids.get(call.parent_id) == call.name
        if is_inner or call.span_id in refused or call.error_type in _NEVER_RAN:
            continue
        if (cover := next((each for each in unused if each.covers(call)), None)) is None:
            uncovered.append(call)
        elif call.outcome == Outcome.COMPLETED:
            unused.remove(cover)
    return uncovered


def _arguments(row: SpanRow) -> int:
    """0 if they are unknown."""
    return row.fingerprint >> 32
