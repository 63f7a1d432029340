"""Counts dropped spans by cause, until the server can be told."""

from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from chainslo._guard import warn_once


class Losses:
    """Takes no lock, since a span can be dropped in a finalizer or a signal handler."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.total = 0
        self._wake = wake
        self._new: deque[tuple[int, str]] = deque()
        self._put_back: deque[tuple[int, str]] = deque()

    @property
    def are_new(self) -> bool:
        return bool(self._new)

    def add(self, spans: int, cause: str) -> None:
        self.total += spans
        _append(self._new, spans, cause)
        self._wake()
        warn_once(f"dropped:{cause}", "dropping spans because %s", cause)

    def put_back(self, spans: int, cause: str) -> None:
        """The server rejected a report. Sent again by itself, it could go round for ever."""
        if spans:
            _append(self._put_back, spans, cause)

    def take(self, *, with_spans: bool) -> Counter[str]:
        """What to report now. Reports that were rejected only go along with new spans."""
        counts: Counter[str] = Counter()
        for losses in (self._new, self._put_back) if with_spans else (self._new,):
            with suppress(IndexError):
                while True:
                    spans, cause = losses.popleft()
                    counts[cause] += spans
        return counts


def _append(losses: deque[tuple[int, str]], spans: int, cause: str) -> None:
    with suppress(IndexError):
        last = losses.pop()
        if last[1] == cause:
            spans += last[0]
        else:
            losses.append(last)
    losses.append((spans, cause))
