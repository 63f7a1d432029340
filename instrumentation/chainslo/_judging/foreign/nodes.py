"""A span in its trace's tree."""

from chainslo._judging.spans import Flag, ForeignKind, PlacedSpan, SpanRow

NONE = -1

# Plain values, since this runs for every span and enum members are slow to look up.
_OTHER = ForeignKind.OTHER.value
_ENTRY_POINT, _REMOTE_PARENT = Flag.ENTRY_POINT.value, Flag.REMOTE_PARENT.value
_CAN_BE_A_RUN = frozenset(
    kind.value for kind in (ForeignKind.AGENT, ForeignKind.GROUP, ForeignKind.RUNNER)
)


class Node(PlacedSpan):
    """A span in its tree. Numbers are places in start order, and `NONE` is no span."""

    __slots__ = ("awaited_id", "entered", "handled", "inner", "number", "owner", "parent", "root")

    number: int
    parent: "Node | None"
    owner: "Node | None"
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

    def __init__(self, number: int, row: SpanRow, parent: "Node | None") -> None:
        self.number, self.row, self.parent, self.inner = number, row, parent, NONE
        self.kind = kind = row.kind
        self.fingerprint = row.fingerprint
        self.root_id = self.nanodollars = 0
        self.unpriced = self.is_accepted = False
        if parent is None:
            self.owner, self.root, self.entered = None, NONE, False
            is_awaited = not row.flags & _REMOTE_PARENT and row.parent_id != row.span_id
            self.awaited_id = row.parent_id if is_awaited else 0
        else:
            self.owner = parent.owner if parent.kind == _OTHER else parent
            self.root, self.entered = parent.root, parent.entered
            self.awaited_id = parent.awaited_id
        if self.root == NONE and kind in _CAN_BE_A_RUN:
            self.root, self.entered = number, bool(row.flags & _ENTRY_POINT)
