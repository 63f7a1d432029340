"""Requests that could not be sent yet, kept on disk for this process or the next.

One file holds one gzipped OTLP request and is named `TIME-RANDOM-SPANS.v1.gz`. Processes that
report to the same endpoint share a folder without locks: at worst two of them send the same file,
and the server counts a span once.
"""

import gzip
import hashlib
import os
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from chainslo._guard import warn_once
from chainslo._settings import Settings

_NAME = re.compile(r"\d{20}-[0-9a-f]+-(\d+)\.v1\.gz")
# A file takes a whole block, and counting it so also bounds the number of files.
_BLOCK = 4096
# Other processes write here too, so our own tally of the size goes stale.
_RECOUNT_EVERY = 0.05
_STALE_PARTIAL_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Batch:
    name: str
    body: bytes
    spans: int

    @classmethod
    def new(cls, body: bytes, spans: int) -> "Batch":
        return cls(f"{time.time_ns():020}-{os.urandom(6).hex()}-{spans}.v1.gz", body, spans)


class Spool:
    """Not thread-safe: `Delivery` holds its lock around every call."""

    def __init__(self, settings: Settings, on_dropped: Callable[[int, str], None]) -> None:
        self._root = settings.spool_dir
        self._folder = self._root / hashlib.sha256(settings.endpoint.encode()).hexdigest()[:16]
        self._max_bytes = int(settings.spool_max_mb * 2**20)
        self._on_dropped = on_dropped
        self._uncounted = self._max_bytes
        self._free = 0

    def put(self, batch: Batch) -> bool:
        """Store a batch, dropping the oldest to make room. False if the disk is of no use."""
        if self._max_bytes == 0:
            return False
        data = gzip.compress(batch.body, compresslevel=1)
        partial = self._folder / f"{batch.name}.partial"
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._check_owner()
            self._make_room(max(len(data), _BLOCK))
            partial.write_bytes(data)
            partial.replace(self._folder / batch.name)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            warn_once(
                "spool",
                "cannot write the spool (%s); unsent spans stay in memory only. "
                "Set CHAINSLO_SPOOL_DIR to a writable folder",
                error,
            )
            return False
        return True

    def names(self) -> list[str]:
        """Oldest first."""
        try:
            self._check_owner()
            with os.scandir(self._folder) as entries:
                return sorted(entry.name for entry in entries if _NAME.fullmatch(entry.name))
        except OSError:
            return []

    def read(self, name: str) -> Batch | None:
        try:
            return Batch(name, gzip.decompress((self._folder / name).read_bytes()), _spans(name))
        except FileNotFoundError:  # another process sent it
            return None
        except (OSError, EOFError, zlib.error):
            if self.remove(name):
                self._on_dropped(_spans(name), "a spool file was damaged")
            return None

    def remove(self, name: str) -> bool:
        try:
            (self._folder / name).unlink()
        except OSError:
            return False
        return True

    def _check_owner(self) -> None:
        # The default is in the shared temporary folder, where anyone could have made it first.
        if hasattr(os, "getuid") and self._folder.lstat().st_uid != os.getuid():
            raise PermissionError(f"{self._folder} belongs to another user")

    def _make_room(self, size: int) -> None:
        if size > self._free or self._uncounted >= self._max_bytes * _RECOUNT_EVERY:
            sizes = self._sizes()
            self._free, self._uncounted = self._max_bytes - sum(sizes.values()), 0
            # Free more than is needed, so that a full spool is not listed at every write.
            wanted = size + self._max_bytes * _RECOUNT_EVERY if size > self._free else 0
            for name in sorted(sizes):
                if self._free >= wanted:
                    break
                self._free += sizes[name]
                if self.remove(name):
                    self._on_dropped(_spans(name), "the spool is full")
        self._free -= size
        self._uncounted += size

    def _sizes(self) -> dict[str, int]:
        sizes = {}
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                stat = path.stat()
                if _NAME.fullmatch(path.name):
                    sizes[path.name] = max(stat.st_size, _BLOCK)
                elif (
                    path.suffix == ".partial"
                    and stat.st_mtime < time.time() - _STALE_PARTIAL_SECONDS
                ):
                    path.unlink()
        return sizes


def _spans(name: str) -> int:
    return int(name.partition(".")[0].rpartition("-")[2])
