"""Which of a run's tool spans are calls of their own, and which of them failed."""

from collections import Counter
from collections.abc import Collection, Sequence

from chainslo._judging.spans import ForeignKind, PlacedSpan
from chainslo._judging.vocabulary import Kind, Outcome, ToolFlaw

_TOOL, _OTHER = Kind.TOOL.value, ForeignKind.OTHER.value
_NO_WORK = (_OTHER, Kind.COST.value, Kind.INTENT.value, Kind.APPROVAL.value)


def fold_wrapped_tools(spans: Sequence[PlacedSpan]) -> None:
    """A tool that only calls another tool is one call: the outer one, which was asked for."""
    tools = [span for span in spans if span.kind == _TOOL]
    if len(tools) < 2:
        return
    by_id = {span.row.span_id: span for span in tools}
    if inner := [span for span in tools if span.row.parent_id in by_id]:
        children = Counter(span.row.parent_id for span in spans if span.kind not in _NO_WORK)
        for span in reversed(inner):
            if children[span.row.parent_id] == 1:
                span.kind = _OTHER
                # The price may be known under either name.
                outer = by_id[span.row.parent_id]
                outer.nanodollars, span.nanodollars = outer.nanodollars or span.nanodollars, 0


def accept_results(spans: Sequence[PlacedSpan], tools: Collection[str]) -> None:
    """These tools report on other things' errors, so they fail only by raising."""
    for span in spans:
        row = span.row
        if row.flaw and row.kind == _TOOL and row.name in tools:
            span.row = row._replace(flaw="")
            if row.flaw == ToolFlaw.ERROR_RESULT:
                span.row = span.row._replace(outcome=Outcome.COMPLETED.value, error_type="")
                span.is_accepted = True
