"""Arranges other producers' spans into runs and steps, as the SDK would have sent them.

The SDK's spans say what they are. What another producer's span stands for depends on those around
it: the outermost agent is a run, and an agent inside it is a step. A span is sent when it ends, so
its parent often has not come yet.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter, lt

from chainslo._judging.spans import Flag, ForeignKind, PlacedSpan, SpanRow
from chainslo._judging.vocabulary import STEP_SEPARATOR, Kind, Outcome

# Plain values, since this runs for every span and enum members are slow to look up.
_AGENT, _GROUP, _RUNNER, _OTHER = (kind.value for kind in ForeignKind)
_ATTEMPT, _STEP = Kind.ATTEMPT.value, Kind.STEP.value
_MODEL, _TOOL = Kind.MODEL.value, Kind.TOOL.value
_HEARTBEAT, _COMPLETED = Kind.HEARTBEAT.value, Outcome.COMPLETED.value
_ENTRY_POINT, _REMOTE_PARENT = Flag.ENTRY_POINT.value, Flag.REMOTE_PARENT.value
_HAS_USAGE, _SIDE_CALL, _BLOCKED = Flag.HAS_USAGE.value, Flag.SIDE_CALL.value, Flag.BLOCKED.value
_CAN_BE_A_RUN = frozenset({_AGENT, _GROUP, _RUNNER})
_PLUMBING = frozenset({_GROUP, _RUNNER})
_BROKEN = (Outcome.FAILED.value, Outcome.CANCELLED.value)
# Unbounded, the paths of a deeply nested trace would grow with the square of its depth.
_MAX_PATH_BYTES = 511
_NONE = -1
_NUMBER = attrgetter("number")


class _Node(PlacedSpan):
    """A span in its tree. Numbers are places in start order, and `_NONE` is no span."""

    __slots__ = ("awaited_id", "entered", "handled", "inner", "number", "owner", "parent", "root")

    number: int
    parent: "_Node | None"
    owner: "_Node | None"
    """The nearest span around it that is agent work, and no plain span."""
    root: int
    """The outermost span that could be a run, of itself and those around it."""
    entered: bool
    """That root is where a framework was called, so it is a run even without its parent."""
    awaited_id: int
    """The parent of the outermost span around it, if that should come and has not."""
    inner: int
    """A span inside it that describes the same work better, as a model client's span does
    inside a framework's span for that call."""
    handled: bool
    """It is or lies in a step that succeeded, so an error in it did not end the run."""

    def __init__(self, number: int, row: SpanRow, parent: "_Node | None") -> None:
        self.number, self.row, self.parent, self.inner = number, row, parent, _NONE
        self.kind = kind = row.kind
        self.fingerprint = row.fingerprint
        self.root_id = self.nanodollars = 0
        self.unpriced = self.is_accepted = False
        if parent is None:
            self.owner, self.root, self.entered = None, _NONE, False
            is_awaited = not row.flags & _REMOTE_PARENT and row.parent_id != row.span_id
            self.awaited_id = row.parent_id if is_awaited else 0
        else:
            self.owner = parent.owner if parent.kind == _OTHER else parent
            self.root, self.entered = parent.root, parent.entered
            self.awaited_id = parent.awaited_id
        if self.root == _NONE and kind in _CAN_BE_A_RUN:
            self.root, self.entered = number, bool(row.flags & _ENTRY_POINT)


def arrange(rows: Sequence[SpanRow]) -> list[PlacedSpan]:
    """Place one trace's spans, given in the order they started. Those in no run are left out."""
    nodes = _link(rows)
    opener = _first_of_open_run(nodes.values())
    runs: dict[int, list[_Node]] = defaultdict(list)
    for node in nodes.values():
        runs[_assign(node, opener)].append(node)
    runs.pop(_NONE, None)
    for members in runs.values():
        members.sort(key=_NUMBER)

    placed: list[PlacedSpan] = []
    for run in sorted(runs, key=lambda run: runs[run][0].number):
        root, members = nodes[run], runs[run]
        root_id = 0 if not placed else root.awaited_id if run == opener else root.row.span_id
        if run == opener:
            placed.append(PlacedSpan(_announcement(root, members), _HEARTBEAT, "", 0, root_id))
        else:
            named = root.row if root.inner == _NONE else rows[root.inner]
            root.row = _attempt(root, named.chain, members)
            root.step = root.row.step
        for node in members if root_id else ():
            node.root_id = root_id
        placed += members
    return placed


def _link(rows: Sequence[SpanRow]) -> dict[int, _Node]:
    """Return the spans by number, each after its parent."""
    numbers = {row.span_id: number for number, row in enumerate(rows)}
    parents = [numbers.get(row.parent_id, _NONE) for row in rows]
    nodes: dict[int, _Node] = {}
    for number in _top_down(parents):
        row = rows[number]
        nodes[number] = node = _Node(number, row, nodes.get(parents[number]))
        owner = node.owner
        if owner and (owner.kind == node.kind or owner.kind == _RUNNER):  # noqa: SIM102
            if _describes_better(row, owner.row) and not _NONE < owner.inner < number:
                owner.inner = number
    return nodes


def _top_down(parents: Sequence[int]) -> Iterable[int]:
    """Spans whose parents form a ring are left out. One that is its own parent has none."""
    in_order = range(len(parents))
    if all(map(lt, parents, in_order)):
        return in_order
    children: dict[int, list[int]] = defaultdict(list)
    for number, parent in enumerate(parents):
        children[_NONE if parent == number else parent].append(number)
    order = children[_NONE]
    for number in order:
        order += children.get(number, ())
    return order


def _describes_better(row: SpanRow, outer: SpanRow) -> bool:
    if row.kind != outer.kind:
        return row.kind == _AGENT and outer.kind == _RUNNER
    if row.kind == _MODEL:
        return not row.flags & _SIDE_CALL and row.flags & _HAS_USAGE >= outer.flags & _HAS_USAGE
    return row.kind == _TOOL and row.name == outer.name


def _first_of_open_run(nodes: Iterable[_Node]) -> int:
    """Agent work that awaits its root forms one open run. Return the span that begins it."""
    awaiting = sorted([node for node in nodes if node.awaited_id], key=_NUMBER)
    # The missing parent of an entry point is most likely a request that nobody exports. A call
    # with the same parent is that request's own, and shows no run under way.
    requests = {node.awaited_id for node in awaiting if node.entered and not node.owner}
    for node in awaiting:
        requests_own = node.kind in (_MODEL, _TOOL) and node.awaited_id in requests
        if not (node.entered or node.kind == _OTHER or requests_own):
            return node.number
    return _NONE


def _assign(node: _Node, opener: int) -> int:
    """Give a span its kind and its step, and return its run. Its parent has had its turn."""
    row, kind, parent, owner, run = node.row, node.kind, node.parent, node.owner, node.root
    if node.awaited_id:
        # An entry point joins the open run only if that began first: it may then be a delegate.
        if opener != _NONE and (run if node.entered else node.number) >= opener:
            run = opener
        elif not node.entered:
            run = _NONE
    if run == node.number and run != opener:
        kind = _ATTEMPT
    elif node.inner != _NONE or kind in _PLUMBING:
        kind = _OTHER
    elif kind == _AGENT:
        # Frameworks open several spans for one agent, and a runner's agent is the run itself.
        repeated = owner and owner.row.name == row.name and owner.row.kind in (_AGENT, _STEP)
        names_run = owner and owner.inner == node.number and owner.number == run != opener
        kind = _OTHER if repeated or names_run else _STEP
    elif owner and owner.inner != _NONE:
        node.fingerprint = node.fingerprint or owner.row.fingerprint
    elif kind == _MODEL and owner and owner.row.kind == _MODEL and row.outcome == _COMPLETED:
        kind = _OTHER  # The span around it has the usage, and so is the call.
    node.kind = kind
    node.step, node.handled = (parent.step, parent.handled) if parent else ("", False)
    if kind == _STEP:
        node.step = _joined(node.step, row.name) if node.step else _cut(row.name)
        node.handled = node.handled or row.outcome == _COMPLETED
    return run


def _joined(path: str, name: str) -> str:
    return _cut(path + STEP_SEPARATOR + name) if len(path.encode()) < _MAX_PATH_BYTES else path


def _cut(path: str) -> str:
    return path.encode()[:_MAX_PATH_BYTES].decode(errors="replace")


def _attempt(root: _Node, chain: str, members: Sequence[_Node]) -> SpanRow:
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
        step, error_type = cause.step, row.error_type or cause.row.error_type
        http_status = row.http_status or cause.row.http_status
    chain = _chain(chain, row)
    return row._replace(
        kind=_ATTEMPT,
        parent_id=0,
        name=chain,
        chain=chain,
        step=step,
        outcome=outcome,
        error_type=error_type,
        http_status=http_status,
        error_code=error_type and (row.error_code or (cause.row.error_code if cause else "")),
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
            len(node.step.encode()),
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
        kind=_HEARTBEAT,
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
