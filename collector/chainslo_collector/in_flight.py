"""The bytes that requests hold between their arrival and their commit."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Self

from chainslo_collector import limits
from chainslo_collector.errors import Overloaded


class InFlight:
    def __init__(self, on_full: Callable[[], None]) -> None:
        """`on_full` is called when even a light request finds no room."""
        self._on_full = on_full
        self._lock = threading.Lock()
        self._bytes: Counter[str] = Counter()

    def resize(self, team: str, old: int, new: int) -> None:
        """The room that is kept for light requests is split evenly among the teams that send."""
        light = new <= limits.LIGHT_BYTES
        with self._lock:
            own = self._bytes[team] + new - old
            share = limits.BYTES_KEPT_FOR_LIGHT // len(self._bytes.keys() | {team})
            most = limits.MAX_BYTES_IN_FLIGHT - limits.BYTES_KEPT_FOR_LIGHT
            beyond_shares = sum(
                max(held - share, 0) for name, held in self._bytes.items() if name != team
            )
            if light:
                fits = own <= share or beyond_shares + own - share <= most
            else:
                fits = self._bytes.total() + new - old <= most
            if new <= old or fits:
                self._bytes[team] = own
                return
        if light:
            self._on_full()
        raise Overloaded("Too many bytes are already waiting to be stored.")


class Reservation:
    """One request's share. It grows as bytes come, so a mere Content-Length reserves nothing."""

    def __init__(self, in_flight: InFlight, team: str) -> None:
        self.team = team
        self._in_flight = in_flight
        self._lock = threading.Lock()
        self._bytes = 0
        self._holders = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def resize(self, size: int) -> None:
        with self._lock:
            if self._holders:
                self._in_flight.resize(self.team, self._bytes, size)
                self._bytes = size

    def share(self) -> None:
        """Keep the bytes until one more `release`: queued rows outlive a sender that hangs up."""
        with self._lock:
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._in_flight.resize(self.team, self._bytes, 0)
                self._bytes = 0
