"""Arranges other producers' spans into runs and steps, as the SDK would have sent them.

The SDK's spans say what they are. What another producer's span stands for depends on those around
it: the outermost agent is a run, and an agent inside it is a step. A span is sent when it ends, so
its parent often has not come yet.
"""

from collections import defaultdict
from collections.abc import Sequence

from chainslo._judging.spans import Flag, ForeignKind, PlacedSpan, SpanRow
from chainslo._judging.vocabulary import STEP_SEPARATOR, Kind, Outcome

# Plain values, since this runs for every span and enum members are slow to look up.
_AGENT, _GROUP, _RUNNER, _OTHER = (kind.value for kind in ForeignKind)
_ATTEMPT, _STEP = Kind.ATTEMPT.value, Kind.STEP.value
_MODEL, _TOOL = Kind.MODEL.value, Kind.TOOL.value
_COMPLETED = Outcome.COMPLETED.value
_HAS_USAGE, _SIDE_CALL, _BLOCKED = Flag.HAS_USAGE.value, Flag.SIDE_CALL.value, Flag.BLOCKED.value
_CAN_BE_A_RUN = frozenset({_AGENT, _GROUP, _RUNNER})
_BROKEN = (Outcome.FAILED.value, Outcome.CANCELLED.value)
# Unbounded, the paths of a deeply nested trace would grow with the square of its depth.
_MAX_PATH_BYTES = 511


class _Node:
    __slots__ = (
        *("awaited_id", "entered", "handled", "inner", "kind", "number", "owner", "parent"),
        *("path", "root", "row", "run"),
    )

    parent: "_Node | None"
    root: "_Node | None"
    """The outermost span that could be a run, of itself and those around it."""
    entered: bool
    """That root is where a framework was called, so it is a run even without its parent."""
    awaited_id: int
    """The parent of the outermost span around it, if that should come and has not."""
    owner: "_Node | None"
    """The nearest span around it that is agent work, and no plain span."""
    run: "_Node | None"
    kind: str
    path: str
    handled: bool
    """It is or lies in a step that succeeded, so an error in it did not end the run."""

    def __init__(self, number: int, row: SpanRow) -> None:
        self.number, self.row = number, row
        self.inner: _Node | None = None
        """A span inside it that describes the same work better, as a model client's span does
        inside a framework's span for that call."""


def arrange(rows: Sequence[SpanRow]) -> list[PlacedSpan]:
    """Place one trace's spans, given in the order they started. Those in no run are left out."""
    nodes, top_down = _link(rows)
    for node in nodes:
        owner = node.owner
        if owner and not owner.inner and _describes_better(node.row, owner.row):
            owner.inner = node
    opener = _first_of_open_run(nodes)
    for node in top_down:
        _assign(node, opener)
    runs: dict[_Node, list[_Node]] = defaultdict(list)
    for node in nodes:
        if node.run:
            runs[node.run].append(node)

    placed = []
    for count, (run, members) in enumerate(runs.items()):
        root_id = 0 if not count else run.awaited_id if run is opener else run.row.span_id
        head = _announcement(run, members) if run is opener else _attempt(run, members)
        placed.append(PlacedSpan(head, head.kind, head.step, 0, root_id))
        for node in members:
            if node.kind != _ATTEMPT:
                row, owner = node.row, node.owner
                fingerprint = row.fingerprint or (owner and owner.inner and owner.row.fingerprint)
                placed.append(PlacedSpan(row, node.kind, node.path, fingerprint or 0, root_id))
    return placed


def _link(rows: Sequence[SpanRow]) -> tuple[list[_Node], list[_Node]]:
    """Return the spans in their order, and again with each after its parent.

    Spans whose parents form a ring are left out of both.
    """
    nodes = {row.span_id: _Node(number, row) for number, row in enumerate(rows)}
    children: dict[int, list[_Node]] = defaultdict(list)
    top_down = []
    for node in nodes.values():
        row = node.row
        parent_id = 0 if row.parent_id == row.span_id else row.parent_id
        if parent_id in nodes:
            children[parent_id].append(node)
        else:
            node.parent = node.owner = node.root = None
            node.entered = False
            node.awaited_id = 0 if row.flags & Flag.REMOTE_PARENT.value else parent_id
            top_down.append(node)
    for node in top_down:
        row = node.row
        if node.root is None and row.kind in _CAN_BE_A_RUN:
            node.root, node.entered = node, bool(row.flags & Flag.ENTRY_POINT.value)
        for child in children.get(row.span_id, ()):
            child.parent, child.owner = node, node.owner if row.kind == _OTHER else node
            child.root, child.entered, child.awaited_id = node.root, node.entered, node.awaited_id
            top_down.append(child)
    if len(top_down) < len(nodes):
        return sorted(top_down, key=lambda node: node.number), top_down
    return list(nodes.values()), top_down


def _describes_better(row: SpanRow, outer: SpanRow) -> bool:
    if row.kind != outer.kind:
        return row.kind == _AGENT and outer.kind == _RUNNER
    if row.kind == _MODEL:
        return not row.flags & _SIDE_CALL and row.flags & _HAS_USAGE >= outer.flags & _HAS_USAGE
    return row.kind == _TOOL and row.name == outer.name


def _first_of_open_run(nodes: Sequence[_Node]) -> _Node | None:
    """Agent work that awaits its root forms one open run. Return the span that begins it."""
    awaiting = [node for node in nodes if node.awaited_id]
    # The missing parent of an entry point is most likely a request that nobody exports. A call
    # with the same parent is that request's own, and shows no run under way.
    requests = {node.awaited_id for node in awaiting if node.entered and not node.owner}
    for node in awaiting:
        kind = node.row.kind
        requests_own = kind in (_MODEL, _TOOL) and node.awaited_id in requests
        if not (node.entered or kind == _OTHER or requests_own):
            return node
    return None


def _assign(node: _Node, opener: _Node | None) -> None:
    """Give a span its run, its kind and its step. Its parent has them already."""
    row, parent, owner = node.row, node.parent, node.owner
    run = node.root if node.entered or not node.awaited_id else None
    # An entry point joins the open run only if that began first, since it may then be a delegate.
    if opener and node.awaited_id and (run or node).number >= opener.number:
        run = opener
    kind = row.kind
    if node is run and node is not opener:
        kind = _ATTEMPT
    elif node.inner or kind in (_GROUP, _RUNNER):
        kind = _OTHER
    elif kind == _MODEL:
        # The span around it has the usage, and so is the call.
        if owner and owner.row.kind == _MODEL and not owner.inner and row.outcome == _COMPLETED:
            kind = _OTHER
    elif kind == _AGENT:
        # Frameworks open several spans for one agent, and a runner's agent is the run itself.
        repeated = owner and owner.row.name == row.name and owner.row.kind in (_AGENT, _STEP)
        names_run = owner and owner.inner is node and owner is run and owner is not opener
        kind = _OTHER if repeated or names_run else _STEP
    path, handled = (parent.path, parent.handled) if parent else ("", False)
    if kind == _STEP:
        path = _joined(path, row.name) if path else _cut(row.name)
        handled = handled or row.outcome == _COMPLETED
    node.run, node.kind, node.path, node.handled = run, kind, path, handled


def _joined(path: str, name: str) -> str:
    return _cut(path + STEP_SEPARATOR + name) if len(path.encode()) < _MAX_PATH_BYTES else path


def _cut(path: str) -> str:
    return path.encode()[:_MAX_PATH_BYTES].decode(errors="replace")


def _attempt(root: _Node, members: Sequence[_Node]) -> SpanRow:
    """Rewrite a run's root as its one attempt.

    Nothing ties a resume to the run that paused, so a pause is `completed`: a run that waited
    would be abandoned.
    """
    row, cause = root.row, _cause(root, members)
    outcome, step, error_type, http_status = _COMPLETED, "", "", 0
    if cause is None:
        if row.outcome in _BROKEN:
            outcome, error_type, http_status = row.outcome, row.error_type, row.http_status
    # A caller who leaves the stream at a pause cancels nothing.
    elif cause.row.outcome != Outcome.WAITING and (row.outcome in _BROKEN or cause.row.error_type):
        outcome = row.outcome if row.outcome in _BROKEN else Outcome.FAILED.value
        step, error_type = cause.path, row.error_type or cause.row.error_type
        http_status = row.http_status or cause.row.http_status
    chain = _chain((root.inner or root).row.chain, row)
    return row._replace(
        kind=_ATTEMPT,
        parent_id=0,
        name=chain,
        chain=chain,
        step=step,
        outcome=outcome,
        error_type=error_type,
        http_status=http_status,
        conversation_id=_conversation(members),
    )


def _cause(root: _Node, members: Sequence[_Node]) -> _Node | None:
    """Return the span inside a run that ended it badly."""
    outcome = root.row.outcome
    if outcome not in _BROKEN:
        # Frameworks return normally when the last answer is blocked.
        last = next((node for node in reversed(members) if node.kind == _MODEL), None)
        return last if last and last.row.flags & (_BLOCKED | _SIDE_CALL) == _BLOCKED else None
    endings = (outcome, Outcome.WAITING) if outcome == Outcome.CANCELLED else (outcome,)
    # It is unhandled, most likely of the root's type, and began last.
    return max(
        (n for n in members if n.row.outcome in endings and not n.handled and n is not root),
        key=lambda node: (
            node.row.error_type == root.row.error_type,
            node.row.started_at,
            len(node.path.encode()),
            node.number,
        ),
        default=None,
    )


def _announcement(opener: _Node, members: Sequence[_Node]) -> SpanRow:
    """Make up the heartbeat with which the SDK would have announced the open run."""
    row, rows = opener.row, [node.row for node in members]
    # On a span that could be a run, `chain` is its own name, not that of the run around it.
    named = (each.chain for each in rows if each.chain and each.kind in (_STEP, _MODEL, _TOOL))
    chain = _chain(next(named, ""), row)
    return row._replace(
        kind=Kind.HEARTBEAT.value,
        span_id=opener.awaited_id,
        parent_id=opener.awaited_id,
        duration_ns=max(each.started_at + each.duration_ns for each in rows) - row.started_at,
        name=chain,
        chain=chain,
        step="",
        outcome=_COMPLETED,
        error_type="",
        http_status=0,
        conversation_id=_conversation(members),
    )


def _chain(name: str, row: SpanRow) -> str:
    return name or row.service or "unknown_service"


def _conversation(members: Sequence[_Node]) -> str:
    return next((node.row.conversation_id for node in members if node.row.conversation_id), "")
