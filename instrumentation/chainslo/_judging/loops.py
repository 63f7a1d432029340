"""The loop rule: a block of calls that occurs again and again, back to back."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

LONGEST_BLOCK = 8
SAME_INPUT_ROUNDS = 20
"""This many calls in a row of one tool with one input are a runaway, whatever they return."""


class Repeatable(Protocol):
    @property
    def fingerprint(self) -> Hashable:
        """Equal for calls with the same input and output, and false if those are unknown."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def failed(self) -> bool: ...


class Call(NamedTuple):
    """A model or tool call of a run. Times are microseconds, and calls sort by them."""

    start: int
    end: int
    fingerprint: int
    is_tool: bool = False
    name: str = ""
    failed: bool = False
    nanodollars: int = 0
    received_at: int = 0
    flawed: bool = False


class Loop(NamedTuple):
    block: Sequence[Call]
    """Its first round."""

    rounds: int
    found_at: Call
    """The call with which there were enough rounds."""

    last: Call


def streaks(calls: Sequence[Repeatable], size: int) -> Iterator[int]:
    """At each call, count the calls in a row that each repeat the one `size` places earlier.

    For a b a b a c and a size of 2, that is 0 0 1 2 3 0.
    """
    streak = 0
    for at, call in enumerate(calls):
        repeats = at >= size and call.fingerprint and _follows(call, calls[at - size])
        # Equal calls that overlap in time are fan-out.
        if repeats and call.fingerprint == calls[at - 1].fingerprint:
            repeats = _follows(call, calls[at - 1])
        streak = streak + 1 if repeats else 0
        yield streak


def rounds_needed(block: Sequence[Repeatable], repeats: int) -> int:
    """A sound agent retries a failure, so a block that holds one gets twice the rounds."""
    return repeats * 2 if any(call.failed for call in block) else repeats


def find_loops(calls: Sequence[Call], repeats: int, ignored_tools: Collection[str]) -> list[Loop]:
    """Return the blocks that repeat often enough, among the tool calls or the model calls."""
    ignored = [call.is_tool and call.name in ignored_tools for call in calls]
    tools = [call for call, skip in zip(calls, ignored, strict=True) if call.is_tool and not skip]
    # The model call that asks for an ignored tool repeats by design too.
    asks = [*ignored[1:], False]
    models = [call for call, skip in zip(calls, asks, strict=False) if not (call.is_tool or skip)]
    return [
        loop
        for size in range(1, LONGEST_BLOCK + 1)
        for sequence in (tools, models)
        for loop in _loops(sequence, size, lambda block: rounds_needed(block, repeats))
    ]


def find_same_inputs(calls: Sequence[Call], ignored_tools: Collection[str]) -> list[Loop]:
    """Return the long rows of one tool call whose results may differ, as refusals' often do."""
    tools = [call for call in calls if call.is_tool and call.name not in ignored_tools]
    inputs = [call._replace(fingerprint=input_of(call.fingerprint)) for call in tools]
    return list(_loops(inputs, 1, lambda block: SAME_INPUT_ROUNDS))


def input_of(tool_fingerprint: int) -> int:
    return tool_fingerprint >> 32


def _loops(
    calls: Sequence[Call], size: int, needed: Callable[[Sequence[Call]], int]
) -> Iterator[Loop]:
    counts, found_at = [*streaks(calls, size), 0], None
    for at, (streak, following) in enumerate(pairwise(counts)):
        rounds = streak // size + 1
        if found_at is None and rounds > 1 and rounds >= needed(calls[at - size + 1 : at + 1]):
            found_at = calls[at]
        if found_at is not None and not following:
            began = at - streak - size + 1
            if not _is_doubled(block := calls[began : began + size]):
                yield Loop(block, rounds, found_at, calls[at])
            found_at = None


def _is_doubled(block: Sequence[Call]) -> bool:
    """a b a b is two rounds of a shorter loop, which is found by itself."""
    marks = [call.fingerprint for call in block]
    return any(marks == marks[at:] + marks[:at] for at in range(1, len(marks)))


def _follows(call: Repeatable, earlier: Repeatable) -> bool:
    return call.fingerprint == earlier.fingerprint and call.start >= earlier.end
