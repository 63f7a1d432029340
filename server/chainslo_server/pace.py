"""When the rollup's next pass is due. A pass has a fixed cost, so fewer and larger are cheaper."""

import threading
import time
from collections.abc import Callable

from chainslo_storage.rollup.queue import SPANS_PER_PASS

_REST_PER_SECOND_WORKED = 3
_LONGEST_REST_SECONDS = 1.5
# While spans come this fast, the CPU is needed for them, so they gather into a full pass.
_FLOOD_SPANS_PER_SECOND = 10_000
_FLOOD_ENDS_AFTER_SECONDS = 1
_LONGEST_GATHERING_SECONDS = 10
# Leaves room for what comes while the pass is starting.
_FULL_PASS = SPANS_PER_PASS * 0.85


class Pace:
    """Safe to share between threads."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._spans = 0
        self._caught_up = True
        self._first_at = self._last_at = self._began_at = clock()
        self._rested_at = self._look_at = clock()

    def stored(self, spans: int) -> None:
        with self._lock:
            self._last_at = self._clock()
            if not self._spans:
                self._first_at = self._last_at
            self._spans += spans

    def look_within(self, seconds: float) -> None:
        """Ask for a pass even if no span is stored by this process."""
        with self._lock:
            self._look_at = min(self._look_at, self._clock() + seconds)

    def begin(self) -> bool:
        """Return whether a pass is due. If it is, the caller owes one."""
        with self._lock:
            now = self._clock()
            if now < self._rested_at or not (self._spans or now >= self._look_at):
                return False
            if self._caught_up and self._is_gathering(now):
                return False
            self._caught_up = False
            self._spans, self._began_at, self._look_at = 0, now, float("inf")
            return True

    def rest(self) -> None:
        """End a pass that left nothing waiting."""
        with self._lock:
            now = self._clock()
            rest = (now - self._began_at) * _REST_PER_SECOND_WORKED
            self._caught_up = True
            self._rested_at = now + min(rest, _LONGEST_REST_SECONDS)

    def _is_gathering(self, now: float) -> bool:
        patience = min(self._spans / _FLOOD_SPANS_PER_SECOND, _LONGEST_GATHERING_SECONDS)
        return (
            self._spans < _FULL_PASS
            and now - self._last_at < _FLOOD_ENDS_AFTER_SECONDS
            and now - self._first_at < patience
        )
