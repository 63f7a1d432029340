"""Slows down whoever guesses at tokens or sign-ins, and nobody else."""

import asyncio
import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network

from chainslo_collector.errors import Overloaded

_FREE_GUESSES = 20
_FORGIVEN_AFTER_SECONDS = 600
_SECONDS_PER_GUESS = 0.2
_LONGEST_WAIT_SECONDS = 2
_ADDRESSES = 10_000
_REMEMBERED = 100
_TOO_MANY = "Too many wrong tokens or sign-ins have come from this address."


@dataclass
class _Source:
    guesses: int = 0
    guessed_at: float = 0
    next_turn: float = 0
    right: dict[bytes, None] = field(default_factory=dict)
    wrong: dict[bytes, None] = field(default_factory=dict)


class Throttle:
    """Safe to share between event loops."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._sources: OrderedDict[str, _Source] = OrderedDict()

    async def check(self, address: str, offered: str, *, is_right: bool) -> None:
        """Raise `Overloaded` at a wrong guess of an address that has made too many.

        From there a right one waits its turn too, or its speed would give it away. What an address
        has offered before is no guess, so a sender with an old token holds up nobody.
        """
        digest = hashlib.sha256(offered.encode(errors="replace")).digest()
        with self._lock:
            source, now = self._source(address), self._clock()
            if digest in source.right or digest in source.wrong:
                return
            if now - source.guessed_at > _FORGIVEN_AFTER_SECONDS:
                source.guesses = 0
            is_throttled = source.guesses >= _FREE_GUESSES
            wait = max(source.next_turn - now, 0) if is_throttled else 0
            if wait > _LONGEST_WAIT_SECONDS:
                raise Overloaded(_TOO_MANY)
            source.next_turn = now + wait + _SECONDS_PER_GUESS
            if not is_right:
                source.guesses, source.guessed_at = source.guesses + 1, now
        if wait:
            await asyncio.sleep(wait)
        with self._lock:
            known = source.right if is_right else source.wrong
            known[digest] = None
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]
        if is_throttled and not is_right:
            raise Overloaded(_TOO_MANY)

    def _source(self, address: str) -> _Source:
        if ":" in address and "." not in address:  # One machine may have a whole /64.
            with suppress(ValueError):
                address = str(ip_network((address, 64), strict=False))
        source = self._sources.setdefault(address, _Source())
        self._sources.move_to_end(address)
        if len(self._sources) > _ADDRESSES:
            self._sources.popitem(last=False)
        return source
