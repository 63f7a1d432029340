"""The loop rule: a block of calls that occurs again and again, back to back."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

LONGEST_BLOCK = 8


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


class Loop(NamedTuple):
    block: Sequence[Call]
    """Its first round."""

    rounds: int
    found_at: Call
    """The call with which there were enough rounds."""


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


def find_loop(calls: Sequence[Call], repeats: int, ignored_tools: Collection[str]) -> Loop | None:
    """Return the block with the most rounds, among the tool calls or among the model calls."""
    ignored = [call.is_tool and call.name in ignored_tools for call in calls]
    tools = [call for call, skip in zip(calls, ignored, strict=True) if call.is_tool and not skip]
    # The model call that asks for an ignored tool repeats by design too.
    asks = [*ignored[1:], False]
    models = [call for call, skip in zip(calls, asks, strict=False) if not (call.is_tool or skip)]
    loops = [
        loop
        for size in range(1, LONGEST_BLOCK + 1)
        for sequence in (tools, models)
        if (loop := _longest(sequence, size, repeats))
    ]
    # Tools win a near tie: the model has one more turn, and their names say more.
    return max(loops, key=lambda loop: loop.rounds + loop.found_at.is_tool, default=None)


def _longest(calls: Sequence[Call], size: int, repeats: int) -> Loop | None:
    longest, began, found_at = 0, 0, None
    for at, streak in enumerate(streaks(calls, size)):
        rounds = streak // size + 1
        if streak <= longest or rounds < repeats:
            continue
        if rounds >= rounds_needed(calls[at - size + 1 : at + 1], repeats):
            longest, began, found_at = streak, at - streak - size + 1, found_at or calls[at]
    return Loop(calls[began : began + size], longest // size + 1, found_at) if found_at else None


def _follows(call: Repeatable, earlier: Repeatable) -> bool:
    return call.fingerprint == earlier.fingerprint and call.start >= earlier.end
