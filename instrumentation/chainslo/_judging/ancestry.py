"""Arranges other producers' spans into runs and steps, as the SDK would have sent them.

The SDK's spans say what they are. What another producer's span stands for depends on those around
it: the outermost agent is a run, and an agent inside it is a step. A span is sent when it ends, so
its parent often has not come yet.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter, lt

from chainslo._judging.foreign.attempts import announcement, attempt, parts_of
from chainslo._judging.foreign.nodes import NONE, Node
from chainslo._judging.foreign.usage import calls_of_agents
from chainslo._judging.names import without_ids
from chainslo._judging.spans import Flag, ForeignKind, PlacedSpan, SpanRow
from chainslo._judging.vocabulary import STEP_SEPARATOR, Kind, Outcome

# Plain values, since this runs for every span and enum members are slow to look up.
_AGENT, _GROUP, _RUNNER, _OTHER = (kind.value for kind in ForeignKind)
_ATTEMPT, _STEP = Kind.ATTEMPT.value, Kind.STEP.value
_MODEL, _TOOL = Kind.MODEL.value, Kind.TOOL.value
_HEARTBEAT, _COMPLETED = Kind.HEARTBEAT.value, Outcome.COMPLETED.value
_HAS_USAGE, _SIDE_CALL = Flag.HAS_USAGE.value, Flag.SIDE_CALL.value
_PLUMBING = frozenset({_GROUP, _RUNNER})
# Unbounded, the paths of a deeply nested trace would grow with the square of its depth.
_MAX_PATH_BYTES = 511
_NUMBER = attrgetter("number")


def arrange(rows: Sequence[SpanRow]) -> list[PlacedSpan]:
    """Place one trace's spans, given in the order they started. Those in no run are left out."""
    nodes = _link(rows)
    if all(node.root == NONE for node in nodes.values()):
        nodes = _link(rows := _with_plain_roots_as_runs(rows, nodes))
    opener = _first_of_open_run(nodes.values())
    runs: dict[int, list[Node]] = defaultdict(list)
    for node in nodes.values():
        runs[_assign(node, opener)].append(node)
    runs.pop(NONE, None)
    for members in runs.values():
        members.sort(key=_NUMBER)

    placed: list[PlacedSpan] = []
    for run in sorted(runs, key=lambda run: runs[run][0].number):
        root, members = nodes[run], runs[run]
        root_id = 0 if not placed else root.awaited_id if run == opener else root.row.span_id
        if run == opener:
            placed.append(PlacedSpan(announcement(root, members), _HEARTBEAT, "", 0, root_id))
        else:
            named = root.row if root.inner == NONE else rows[root.inner]
            for head, its_spans in parts_of(root, members):
                head.row = attempt(head, named.chain, its_spans)
                head.kind, head.step = _ATTEMPT, head.row.step
        for node in members if root_id else ():
            node.root_id = root_id
        placed += members
        placed += calls_of_agents(members)
    return placed


def _link(rows: Sequence[SpanRow]) -> dict[int, Node]:
    """Return the spans by number, each after its parent."""
    numbers = {row.span_id: number for number, row in enumerate(rows)}
    parents = [numbers.get(row.parent_id, NONE) for row in rows]
    nodes: dict[int, Node] = {}
    for number in _top_down(parents):
        row = rows[number]
        nodes[number] = node = Node(number, row, nodes.get(parents[number]))
        owner = node.owner
        if owner and (owner.kind == node.kind or owner.kind == _RUNNER):  # noqa: SIM102
            if _describes_better(row, owner.row) and not NONE < owner.inner < number:
                owner.inner = number
    return nodes


def _with_plain_roots_as_runs(rows: Sequence[SpanRow], nodes: dict[int, Node]) -> list[SpanRow]:
    """In a trace with no agent, the outermost span around model calls is the run."""
    tops: dict[int, Node] = {}
    changed = list(rows)
    for number, node in nodes.items():
        top = tops[number] = tops[node.parent.number] if node.parent else node
        is_call = node.kind == _MODEL and not node.row.flags & Flag.EMBEDDING
        if is_call and top.kind == _OTHER and not top.awaited_id:
            # A name such as `GET /orders/7` would make a chain of each order.
            name = without_ids(top.row.name)
            chain = "" if any(map(str.isdigit, name)) else name
            changed[top.number] = top.row._replace(kind=_AGENT, chain=chain)
    return changed


def _top_down(parents: Sequence[int]) -> Iterable[int]:
    """Spans whose parents form a ring are left out. One that is its own parent has none."""
    in_order = range(len(parents))
    if all(map(lt, parents, in_order)):
        return in_order
    children: dict[int, list[int]] = defaultdict(list)
    for number, parent in enumerate(parents):
        children[NONE if parent == number else parent].append(number)
    order = children[NONE]
    for number in order:
        order += children.get(number, ())
    return order


def _describes_better(row: SpanRow, outer: SpanRow) -> bool:
    if row.kind != outer.kind:
        return row.kind == _AGENT and outer.kind == _RUNNER
    if row.kind == _MODEL:
        return not row.flags & _SIDE_CALL and row.flags & _HAS_USAGE >= outer.flags & _HAS_USAGE
    return row.kind == _TOOL and row.name == outer.name


def _first_of_open_run(nodes: Iterable[Node]) -> int:
    """Agent work that awaits its root forms one open run. Return the span that begins it."""
    awaiting = sorted([node for node in nodes if node.awaited_id], key=_NUMBER)
    # The missing parent of an entry point is most likely a request that nobody exports. A call
    # with the same parent is that request's own, and shows no run under way.
    requests = {node.awaited_id for node in awaiting if node.entered and not node.owner}
    for node in awaiting:
        requests_own = node.kind in (_MODEL, _TOOL) and node.awaited_id in requests
        if not (node.entered or node.kind == _OTHER or requests_own):
            return node.number
    return NONE


def _assign(node: Node, opener: int) -> int:
    """Give a span its kind and its step, and return its run. Its parent has had its turn."""
    row, kind, parent, owner, run = node.row, node.kind, node.parent, node.owner, node.root
    if node.awaited_id:
        # An entry point joins the open run only if that began first: it may then be a delegate.
        if opener != NONE and (run if node.entered else node.number) >= opener:
            run = opener
        elif not node.entered:
            run = NONE
    if run == node.number and run != opener:
        kind = _ATTEMPT
    elif node.inner != NONE or kind in _PLUMBING:
        kind = _OTHER
    elif kind == _AGENT:
        # Frameworks open several spans for one agent, and a runner's agent is the run itself.
        repeated = owner and owner.row.name == row.name and owner.row.kind in (_AGENT, _STEP)
        names_run = owner and owner.inner == node.number and owner.number == run != opener
        kind = _OTHER if repeated or names_run else _STEP
    elif owner and owner.inner != NONE:
        # Often only the framework's span has the content.
        node.fingerprint = node.fingerprint or owner.row.fingerprint
        if kind == owner.row.kind and owner.row.flaw and row.outcome == _COMPLETED and not row.flaw:
            node.row = _with_flaw_of(owner.row, row)
    elif kind == _MODEL and owner and owner.row.kind == _MODEL and row.outcome == _COMPLETED:
        kind = _OTHER  # The span around it has the usage, and so is the call.
    node.kind = kind
    node.step, node.handled = (parent.step, parent.handled) if parent else ("", False)
    if kind == _STEP:
        node.step = _joined(node.step, row.name) if node.step else _cut(row.name)
        node.handled = node.handled or row.outcome == _COMPLETED
    return run


def _with_flaw_of(outer: SpanRow, row: SpanRow) -> SpanRow:
    if row.kind == _TOOL:
        return row._replace(flaw=outer.flaw, outcome=outer.outcome, error_type=outer.error_type)
    return row._replace(flaw=outer.flaw)


def _joined(path: str, name: str) -> str:
    return _cut(path + STEP_SEPARATOR + name) if len(path.encode()) < _MAX_PATH_BYTES else path


def _cut(path: str) -> str:
    return path.encode()[:_MAX_PATH_BYTES].decode(errors="replace")
