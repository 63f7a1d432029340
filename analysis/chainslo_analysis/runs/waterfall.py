"""A run's spans as rows that a person can read: repeats folded, open where the run stopped."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from chainslo._judging.loops import LONGEST_BLOCK, Call, streaks
from chainslo._judging.rules import ChainRules
from chainslo._judging.vocabulary import Kind, Outcome
from chainslo_analysis.runs.detail import RunDetail, TreeSpan

# A run with no more rows than this is shown with every step open.
_SMALL_RUN = 24
# Of a longer list of siblings, only the ends show at first.
_MOST_SIBLINGS = 30
_END = 8
# Deeper spans are listed at this depth, which also bounds the recursion here.
_DEEPEST = 40


@dataclass(frozen=True)
class Fold:
    """Siblings shown as one row."""

    reason: Literal["repeats", "many"]
    block: tuple[str, ...]
    """The names that repeat."""
    times: int
    """Repeats of the block, or else siblings."""


@dataclass(frozen=True)
class Row:
    """A span or a fold. Its totals take in all that is inside it."""

    key: str
    span: TreeSpan | None
    fold: Fold | None
    depth: int
    open: bool | None
    """None if there is nothing inside."""
    start: float
    width: float
    """Both are shares of the run's active time: pauses take no room."""
    seconds: float
    tokens: int
    cost_usd: float
    unpriced_calls: int
    errors: int


@dataclass(frozen=True)
class Waterfall:
    rows: list[Row]
    stop: TreeSpan | None
    """The step in which the run stopped or paused."""
    cause: TreeSpan | None
    """The call that failed last in that step, or else the step, or else the last attempt."""


@dataclass
class _Branch:
    key: str
    span: TreeSpan | None
    fold: Fold | None = None
    children: list["_Branch"] = field(default_factory=list)
    start: float = 0
    end: float = 0
    tokens: int = 0
    cost_usd: float = 0
    unpriced_calls: int = 0
    errors: int = 0
    holds_cause: bool = False
    shape: int = 0
    """Equal for spans that did the same things and ended the same way."""


def waterfall(detail: RunDetail, flipped: Collection[str] = ()) -> Waterfall:
    """`flipped` holds the keys of the rows that the reader has opened or shut."""
    stop, cause = _stop(detail)
    roots, length = _forest(detail.spans)
    for root in roots:
        _settle(root, cause)
    small = sum(map(_unfolded_size, roots)) <= _SMALL_RUN

    def rows(node: _Branch, depth: int) -> Iterator[Row]:
        usually = node.holds_cause or (node.span is not None and (small or not depth))
        is_open = usually != (node.key in flipped) if node.children else None
        yield Row(
            key=node.key,
            span=node.span,
            fold=node.fold,
            depth=depth,
            open=is_open,
            start=node.start / length,
            width=(node.end - node.start) / length,
            seconds=node.span.duration_seconds if node.span else node.end - node.start,
            tokens=node.tokens,
            cost_usd=node.cost_usd,
            unpriced_calls=node.unpriced_calls,
            errors=node.errors,
        )
        for child in node.children if is_open else ():
            yield from rows(child, depth + 1)

    return Waterfall([row for root in roots for row in rows(root, 0)], stop, cause)


def _stop(detail: RunDetail) -> tuple[TreeSpan | None, TreeSpan | None]:
    run, spans = detail.run, detail.spans
    attempts = [index for index, span in enumerate(spans) if span.kind == Kind.ATTEMPT]
    latest = spans[attempts[-1] :] if attempts else spans
    there = [span for span in latest if run.stopped_at and span.step == run.stopped_at]
    unfinished = [span for span in there if span.outcome != Outcome.COMPLETED]
    steps = [span for span in unfinished or there if span.kind == Kind.STEP]
    stop = steps[-1] if steps else None
    calls = [
        span
        for span in unfinished
        if span.kind != Kind.STEP and (stop is None or span.started_at >= stop.started_at)
    ]
    return stop, calls[-1] if calls else stop or next(iter(latest), None)


def _forest(spans: Sequence[TreeSpan]) -> tuple[list[_Branch], float]:
    """Return the outermost spans, laid end to end where they leave gaps, and their length."""
    roots: list[_Branch] = []
    path: list[_Branch] = []
    skipped = reached = 0.0
    for span in spans:
        del path[min(span.depth, _DEEPEST) :]
        if not path:
            skipped = max(skipped, span.offset_seconds - reached)
        start = max(span.offset_seconds - skipped, 0)
        node = _Branch(span.span_id, span, start=start, end=start + span.duration_seconds)
        reached = max(reached, node.end)
        (path[-1].children if path else roots).append(node)
        path.append(node)
    return roots, reached or 1


def _settle(node: _Branch, cause: TreeSpan | None) -> None:
    """Total and fold a span's tree, from the leaves up."""
    for child in node.children:
        _settle(child, cause)
    _add_children(node)
    if span := node.span:
        inside = frozenset(child.shape for child in node.children)
        node.shape = hash((span.kind, span.name, span.step, span.outcome, inside))
        node.holds_cause |= span is cause
        if span.kind == Kind.MODEL:
            node.tokens += span.input_tokens + span.output_tokens
            node.cost_usd += span.cost_usd
            node.unpriced_calls += span.unpriced
        if span.outcome == Outcome.FAILED:
            # A step that fails because its call did is one error, not two.
            node.errors = max(node.errors, 1)
    node.children = _shortened(list(_without_repeats(node.children)))


def _add_children(node: _Branch) -> None:
    for child in node.children:
        node.tokens += child.tokens
        node.cost_usd += child.cost_usd
        node.unpriced_calls += child.unpriced_calls
        node.errors += child.errors
        node.holds_cause |= child.holds_cause


def _folded(members: list[_Branch], fold: Fold) -> _Branch:
    start, end = min(each.start for each in members), max(each.end for each in members)
    node = _Branch(f"{fold.reason}-{members[0].key}", None, fold, members, start, end)
    _add_children(node)
    return node


def _without_repeats(siblings: list[_Branch]) -> Iterator[_Branch]:
    # The cause matches nothing, so it is never folded away.
    shapes = [0 if node.holds_cause else node.shape for node in siblings]
    # Counted from the end, a streak tells how far the repeats go on from each sibling.
    backwards = [Call(0, 0, shape) for shape in reversed(shapes)]
    sizes = range(1, min(LONGEST_BLOCK, len(siblings) // ChainRules.loop_repeats) + 1)
    ahead = {size: list(streaks(backwards, size))[::-1] for size in sizes}
    at = 0
    while at < len(siblings):
        enough = [
            (size, times)
            for size in sizes
            if (times := ahead[size][at] // size + 1) >= ChainRules.loop_repeats
            and not _is_a_repeat(shapes[at : at + size])
        ]
        size, times = max(enough, key=lambda each: each[0] * each[1], default=(1, 1))
        members = siblings[at : at + size * times]
        block = tuple(span_name(each.span) for each in members[:size] if each.span)
        yield _folded(members, Fold("repeats", block, times)) if enough else members[0]
        at += len(members)


def _is_a_repeat(block: list[int]) -> bool:
    """Such a block is left to the shorter one inside it."""
    return any(block == block[n:] + block[:n] for n in range(1, len(block)))


def _shortened(siblings: list[_Branch]) -> list[_Branch]:
    if len(siblings) <= _MOST_SIBLINGS:
        return siblings
    middle: list[_Branch] = []
    for holds_cause, group in groupby(siblings[_END:-_END], key=lambda node: node.holds_cause):
        members = list(group)
        if holds_cause or len(members) == 1:
            middle += members
        else:
            spans = sum(len(each.children) if each.fold else 1 for each in members)
            middle.append(_folded(members, Fold("many", (), spans)))
    return [*siblings[:_END], *middle, *siblings[-_END:]]


def _unfolded_size(node: _Branch) -> int:
    return 1 + (sum(map(_unfolded_size, node.children)) if node.span else 0)


def span_name(span: TreeSpan) -> str:
    return (span.step if span.kind == Kind.STEP else None) or span.name or span.kind
