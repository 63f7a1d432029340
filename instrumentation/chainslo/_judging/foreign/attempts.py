"""Makes up the attempt or the heartbeat that the SDK would have sent for a run."""

import json
from collections.abc import Sequence
from itertools import pairwise

from chainslo._judging.foreign.nodes import Node
from chainslo._judging.spans import CONTINUES, DECIDES, Flag, SpanRow, read_facts
from chainslo._judging.tally import FAILURES
from chainslo._judging.vocabulary import Ending, Kind, Outcome

# Plain values, since this runs for every span and enum members are slow to look up.
_ATTEMPT, _HEARTBEAT, _STEP = Kind.ATTEMPT.value, Kind.HEARTBEAT.value, Kind.STEP.value
_MODEL, _TOOL = Kind.MODEL.value, Kind.TOOL.value
_COMPLETED, _FAILED = Outcome.COMPLETED.value, Outcome.FAILED.value
_BROKEN = (_FAILED, Outcome.CANCELLED.value)


def parts_of(root: Node, members: Sequence[Node]) -> list[tuple[Node, Sequence[Node]]]:
    """Return the root of each attempt, and its spans. Few producers resume a run in its trace."""
    if root.row.outcome != Outcome.WAITING:
        return [(root, members)]
    parts: dict[int, list[Node]] = {root.number: [root]}
    heads = {root.number: root.number}
    for node in (each for each in members if each is not root):
        outer = node.parent.number if node.parent else root.number
        is_resume = outer in parts and CONTINUES in read_facts(node.row.facts)
        heads[node.number] = node.number if is_resume else heads.get(outer, root.number)
        parts.setdefault(heads[node.number], []).append(node)
    return [(spans[0], spans) for spans in parts.values()]


def attempt(root: Node, chain: str, members: Sequence[Node]) -> SpanRow:
    """Rewrite a run's root as an attempt."""
    chain = _chain(chain, root.row)
    row = root.row._replace(
        kind=_ATTEMPT, parent_id=0, name=chain, chain=chain, conversation_id=_conversation(members)
    )
    unusual = [node for node in members if node.row.outcome != _COMPLETED or node.row.flaw]
    if not unusual:
        return row
    flaws = {node.row.flaw for node in unusual}
    if Ending.BROKEN_TOOL_CALL in flaws:
        _clear_calls_that_ran(members)
    if Ending.EMPTY_ANSWER in flaws:
        _end_replies_before_their_tools(members)
    cause = _cause(root, unusual) if row.outcome in _BROKEN else _blocked_answer(members)
    # A caller who leaves the stream at a pause cancels nothing.
    if cause and cause.row.outcome != Outcome.WAITING:
        return _stopped_by(row, cause, members)
    if pause := cause or (row.outcome not in _BROKEN and _open_pause(unusual, members)):
        # Only its conversation can show that it was resumed. Without one it would be abandoned.
        outcome = Outcome.WAITING.value if row.conversation_id else _COMPLETED
        # Where only the root says that it paused, that was in its last step.
        steps = (n.step for n in reversed(members) if n.kind == _STEP and pause is root)
        step = pause.step or next(steps, "")
        return row._replace(outcome=outcome, step=step, error_type="", http_status=0)
    return _as_decided(row, members) if row.outcome == _COMPLETED else row


def _as_decided(row: SpanRow, members: Sequence[Node]) -> SpanRow:
    """An agent inside a tool decides nothing: its caller reads the result, and goes on."""
    for node in {n.step: n for n in members if n.kind == _STEP}.values():
        said, step = read_facts(node.row.facts), node.row
        if DECIDES in said and step.outcome in FAILURES and not _is_in_tool(node):
            facts = json.dumps({**read_facts(row.facts), "cap": said.get("cap", "")})
            return row._replace(
                outcome=step.outcome, step=node.step, error_type=step.error_type, facts=facts
            )
    return row


def _is_in_tool(node: Node) -> bool:
    while node.parent is not None and node.kind != _TOOL:
        node = node.parent
    return node.kind == _TOOL


def _open_pause(unusual: Sequence[Node], members: Sequence[Node]) -> Node | None:
    """Return the innermost span that paused, unless it ran again within this run."""
    pauses = [node for node in unusual if node.row.outcome == Outcome.WAITING]
    if not pauses:
        return None
    last = max(pauses, key=lambda node: (node.row.started_at, len(node.step)))
    again = (n.row for n in members if (n.step, n.row.name) == (last.step, last.row.name))
    return None if any(row.started_at > last.row.started_at for row in again) else last


def announcement(opener: Node, members: Sequence[Node]) -> SpanRow:
    """Make up the heartbeat of a run whose root has not come."""
    row, rows = opener.row, [node.row for node in members]
    # On a span that could be a run, `chain` is its own name, not that of the run around it.
    named = (each.chain for each in rows if each.chain and each.kind in (_STEP, _MODEL, _TOOL))
    chain = _chain(next(named, ""), row)
    return row._replace(
        kind=_HEARTBEAT,
        span_id=opener.awaited_id,
        parent_id=opener.awaited_id,
        duration_ns=max(each.started_at + each.duration_ns for each in rows) - row.started_at,
        name=chain,
        chain=chain,
        step="",
        outcome=_COMPLETED,
        error_type="",
        error_code="",
        http_status=0,
        flaw="",
        conversation_id=_conversation(members),
    )


def _clear_calls_that_ran(members: Sequence[Node]) -> None:
    """Some frameworks mend a malformed call, or read one that is written as text."""
    has_run = False
    for node in reversed(members):
        has_run = has_run or (node.kind == _TOOL and node.row.outcome == _COMPLETED)
        if has_run and node.row.flaw == Ending.BROKEN_TOOL_CALL:
            node.row = node.row._replace(flaw="")


def _end_replies_before_their_tools(members: Sequence[Node]) -> None:
    """ADK keeps a model's span open while its tools run, so they would seem to come first."""
    calls = [node for node in members if node.kind in (_MODEL, _TOOL)]
    for reply, tool in pairwise(calls):
        until = tool.row.started_at - reply.row.started_at
        if (reply.kind, tool.kind) == (_MODEL, _TOOL) and until < reply.row.duration_ns:
            reply.row = reply.row._replace(duration_ns=until)


def _blocked_answer(members: Sequence[Node]) -> Node | None:
    """Frameworks return normally when the last answer is blocked."""
    for node in reversed(members):
        row = node.row
        if node.kind == _MODEL and not row.flags & Flag.EMBEDDING:
            is_blocked = row.flags & (Flag.BLOCKED | Flag.SIDE_CALL) == Flag.BLOCKED
            return node if is_blocked and row.outcome == _FAILED and row.error_type else None
    return None


def _cause(root: Node, unusual: Sequence[Node]) -> Node | None:
    """Return the span inside a run that ended it badly."""
    outcome = root.row.outcome
    endings = (outcome, Outcome.WAITING) if outcome == Outcome.CANCELLED else (outcome,)
    # It is unhandled, most likely of the root's type, and began last. A flaw raised nothing.
    return max(
        (
            n
            for n in unusual
            if n.row.outcome in endings and not (n.handled or n.row.flaw or n is root)
        ),
        key=lambda node: (
            node.row.error_type == root.row.error_type,
            node.row.started_at,
            len(node.step.encode()),
            node.number,
        ),
        default=None,
    )


def _stopped_by(row: SpanRow, cause: Node, members: Sequence[Node]) -> SpanRow:
    error = cause.row
    row = row._replace(
        step=cause.step,
        outcome=row.outcome if row.outcome in _BROKEN else _FAILED,
        error_type=row.error_type or error.error_type,
        error_code=row.error_code or error.error_code,
        http_status=row.http_status or error.http_status,
    )
    if tool := _deciding_tool(cause, members):
        row = row._replace(
            facts=json.dumps({**json.loads(row.facts or "{}"), "stopped_tool": tool})
        )
    return row


def _deciding_tool(cause: Node, members: Sequence[Node]) -> str:
    """Name the outermost tool that the error came out of, unless a model went on to read it."""
    tool, node = None, cause if cause.row.outcome == _FAILED else None
    while node and node.kind != _ATTEMPT:
        if node.kind == _TOOL:
            tool = node.row if node.row.outcome == _FAILED else None
        node = node.parent
    if tool is None:
        return ""
    ended = tool.started_at + tool.duration_ns
    return "" if any(n.kind == _MODEL and n.row.started_at >= ended for n in members) else tool.name


def _chain(name: str, row: SpanRow) -> str:
    return name or row.service or "unknown_service"


def _conversation(members: Sequence[Node]) -> str:
    return next((node.row.conversation_id for node in members if node.row.conversation_id), "")
