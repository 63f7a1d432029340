"""Tells where a receiver sends, in a form that can be stored without giving its secrets away.

A destination is `type:key id:hash`. The hash is keyed by a file in the data folder, so that whoever
reads the database or a backup cannot test a guess at a password or a secret URL.
"""

import hmac
import secrets
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from chainslo_alerts.receivers.base import Receiver


class Destinations:
    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file
        self.seen: dict[str, Receiver] = {}
        """Each one's receiver, also after it has left the config."""

    def of(self, receiver: Receiver) -> str:
        # Without a key, a change shows even to a server that starts with a new data folder.
        key = b"" if receiver.has_random_address else self._key
        destination = f"{receiver.type}:{_hash(key, '')}:{_hash(key, receiver.address)}"
        self.seen[destination] = receiver
        return destination

    def settings_hash(self, receiver: Receiver) -> str:
        """Return a hash that changes with any of the receiver's settings."""
        return _hash(self._key, repr(vars(receiver)))

    @cached_property
    def _key(self) -> bytes:
        with suppress(OSError):
            if kept := self._key_file.read_bytes():
                return kept
        key = secrets.token_hex(32).encode()
        # A full disk must not stop a page.
        with suppress(OSError):
            self._key_file.touch(0o600)
            self._key_file.write_bytes(key)
        return key


def has_moved(stored: str, current: str) -> bool:
    """Say whether two destinations are known to differ. Hashes under two keys cannot tell."""
    if not stored:
        return False
    (kind, key, place), (kind_now, key_now, place_now) = stored.split(":"), current.split(":")
    return kind != kind_now or (key == key_now and place != place_now)


def _hash(key: bytes, text: str) -> str:
    return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()[:16]
