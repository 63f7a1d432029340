"""Requests that could not be sent yet, kept on disk for this process or the next.

A folder is named `SERVER-USER-TOKEN`, with hashes for the server and the token. A process sends
only from its own, so that spans never get in on another token than their own. It also sends from
the folder `SERVER`, where earlier releases kept the spans of all tokens.

One file holds one gzipped OTLP request and is named `TIME-RANDOM-SPANS.v1.gz`. Before `.v1` comes
`.report` if it only reports losses, and `.counted` once another token's process has reported it as
lost. Processes share a folder without waiting for each other: at worst two of them send the same
file, and the server counts a span once.
"""

import functools
import gzip
import hashlib
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from chainslo._export.credentials import address_of, secret_of
from chainslo._guard import warn_once
from chainslo._settings import Settings

if sys.platform != "win32":
    import fcntl

_NAME = re.compile(r"\d{20}-[0-9a-f]+-\d+(\.report)?(\.counted)?\.v1\.gz")
_FOLDER = re.compile(r"[0-9a-f]{16}(-\d+-[0-9a-f]{16})?")
# A file takes a whole block, and counting it so also bounds the number of files.
_BLOCK = 4096
# Other processes write here too, so our own tally of the size goes stale.
_RECOUNT_EVERY = 0.05
_STALE_PARTIAL_SECONDS = 3600
_STRANDED_SECONDS = 7 * 86400


@dataclass(frozen=True, slots=True)
class Batch:
    name: str
    body: bytes
    spans: int
    """How many spans are lost with it. A report of earlier losses stands for them all."""

    @classmethod
    def new(cls, body: bytes, spans: int, *, is_report: bool = False) -> "Batch":
        mark = ".report" if is_report else ""
        return cls(f"{time.time_ns():020}-{os.urandom(6).hex()}-{spans}{mark}.v1.gz", body, spans)

    @property
    def is_report(self) -> bool:
        return ".report." in Path(self.name).name


class Spool:
    """Not thread-safe: `Delivery` holds its lock around every call."""

    def __init__(self, settings: Settings, on_dropped: Callable[[int, str], None]) -> None:
        self._settings = settings
        self._root = settings.spool_dir
        self._shared = self._root / _short_hash(settings.endpoint.encode())
        self._max_bytes = int(settings.spool_max_mb * 2**20)
        self._on_dropped = on_dropped
        self._uncounted = self._max_bytes
        self._free = 0
        self._claim: int | None = None

    @property
    def _prefix(self) -> str:
        return f"{_short_hash(address_of(self._settings).encode())}-{_user()}-"

    @functools.cached_property
    def _folder(self) -> Path:
        return self._root / (self._prefix + _short_hash(secret_of(self._settings)))

    def put(self, batch: Batch) -> bool:
        """Store a batch, dropping the oldest to make room. False if the disk is of no use."""
        if self._max_bytes == 0:
            return False
        data = gzip.compress(batch.body, compresslevel=1)
        partial = self._folder / f"{batch.name}.partial"
        try:
            self._make_folder()
            self._make_room(max(len(data), _BLOCK))
            with open(partial, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
                file.write(data)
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
        """Oldest first. A file outside this token's folder is named by its whole path."""
        # Most processes find nothing, and need not pay for hashing their token.
        own = _files(self._folder) if any(map(_files, self._folders())) else []
        if own:
            self._claim_folder()
        return [*map(str, _files(self._shared)), *(path.name for path in own)]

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

    def count_stranded(self) -> None:
        """Report, once, what was left under a token that no running process has.

        The files stay for a week, in case one comes back with it.
        """
        for folder in self._folders():
            if not (files := _files(folder)) or folder == self._folder or _is_claimed(folder):
                continue
            for path in files:
                with suppress(OSError):  # another process got there first
                    if ".counted." not in path.name:
                        path.rename(path.with_name(path.name.replace(".v1.", ".counted.v1.")))
                        self._on_dropped(_spans(path.name), "they were spooled under another token")
                    elif path.stat().st_mtime < time.time() - _STRANDED_SECONDS:
                        path.unlink()

    def close(self) -> None:
        if self._claim is not None:
            os.close(self._claim)
            self._claim = None

    def _folders(self) -> list[Path]:
        """This user's folders for this server, one for each token."""
        try:
            return list(self._root.glob(f"{self._prefix}*"))
        except OSError:
            return []

    def _make_folder(self) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _make_private(self._folder)
        if self._claim is None:
            self._claim_folder()
            # A root that others use too, such as /tmp or a shared volume, is not ours to close.
            with suppress(OSError):
                is_shared = self._root.stat().st_mode & stat.S_ISVTX
                if not is_shared and all(_FOLDER.fullmatch(p.name) for p in self._root.iterdir()):
                    _make_private(self._root)

    def _claim_folder(self) -> None:
        """Show other tokens' processes that these files still have a sender."""
        if sys.platform != "win32" and self._claim is None:
            with suppress(OSError):
                self._claim = os.open(self._folder, os.O_RDONLY)
                fcntl.flock(self._claim, fcntl.LOCK_SH)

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
                found = path.stat()
                if _NAME.fullmatch(path.name):
                    sizes[path.name] = max(found.st_size, _BLOCK)
                elif (
                    path.suffix == ".partial"
                    and found.st_mtime < time.time() - _STALE_PARTIAL_SECONDS
                ):
                    path.unlink()
        return sizes


def _files(folder: Path) -> list[Path]:
    try:
        _make_private(folder)
        return sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name))
    except OSError:
        return []


def _make_private(folder: Path) -> None:
    if sys.platform == "win32":
        return
    found = folder.lstat()
    # The default is in the shared temporary folder, where anyone could have made it first.
    if found.st_uid != _user() or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(f"{folder} is not a folder of this user's")
    if found.st_mode & 0o077:
        folder.chmod(0o700)


def _is_claimed(folder: Path) -> bool:
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            finally:
                os.close(descriptor)
    return False


def _user() -> int:
    """Asked each time, since a server's workers give up root after they are forked."""
    return os.geteuid() if hasattr(os, "geteuid") else 0


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _spans(name: str) -> int:
    return int(Path(name).name.partition(".")[0].rpartition("-")[2])
