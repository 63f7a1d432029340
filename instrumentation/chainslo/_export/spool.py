"""Requests that could not be sent yet, kept on disk for this process or the next.

A folder is named `SERVER-USER-TOKEN`, with hashes for the server and the token. A process sends
only from its own, so that spans never get in on another token than their own. It also sends from
the folder `SERVER`, where earlier releases kept the spans of all tokens.

One file holds one gzipped OTLP request and is named `TIME-RANDOM-SPANS.v1.gz`. Before `.v1` comes
`.report` if it only reports losses, and `.counted` once another token's process has reported it as
lost. Processes share a folder, and one that sends a file locks it.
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
from collections.abc import Callable, Iterable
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
_JOINED_FROM, _MOST_JOINED = 64, 2048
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
        self._taken: dict[str, int | None] = {}
        self._unreadable: set[str] = set()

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
        try:
            self._make_folder()
            self._make_room(max(len(data), _BLOCK))
            self._write(batch.name, data)
        except OSError as error:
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
        found = [*map(str, _files(self._shared)), *(path.name for path in own)]
        return [name for name in found if name not in self._unreadable]

    def take(self, name: str) -> Batch | None:
        """Read a file, and keep other processes from it until `let_go`. None if it is gone.

        Raises `BlockingIOError` if another has it.
        """
        try:
            if name not in self._taken:
                self._taken[name] = _locked(self._folder / name)
            data = (self._folder / name).read_bytes()
            return Batch(name, gzip.decompress(data), _spans(name))
        except BlockingIOError:
            raise
        except FileNotFoundError:  # another process sent it
            pass
        except (OSError, EOFError, zlib.error):
            if self.remove(name):
                self._on_dropped(_spans(name), "a spool file was damaged")
            else:
                self._unreadable.add(name)
        self.let_go([name])
        return None

    def let_go(self, names: Iterable[str] | None = None) -> None:
        for name in list(self._taken if names is None else names):
            if (descriptor := self._taken.pop(name, None)) is not None:
                # Closing is not enough if a forked child has a copy.
                if sys.platform != "win32":
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(descriptor)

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

    def _write(self, name: str, data: bytes) -> None:
        partial = self._folder / f"{name}.partial"
        try:
            with open(partial, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
                file.write(data)
            partial.replace(self._folder / name)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            raise

    def _join(self, names: list[str]) -> None:
        """Make one file of several small ones, which each take a whole block."""
        batches: list[Batch] = []
        names = [name for name in names if name not in self._taken]
        try:
            for name in names:
                with suppress(BlockingIOError):
                    batches += filter(None, [self.take(name)])
            if len(batches) > 1:
                began, spans = batches[0].name.partition("-")[0], sum(b.spans for b in batches)
                data = gzip.compress(b"".join(batch.body for batch in batches), compresslevel=1)
                self._write(f"{began}-{os.urandom(6).hex()}-{spans}.v1.gz", data)
                for batch in batches:
                    self.remove(batch.name)
        finally:
            self.let_go(names)

    def _make_room(self, size: int) -> None:
        if size > self._free or self._uncounted >= self._max_bytes * _RECOUNT_EVERY:
            sizes = self._sizes()
            small = [n for n in sorted(sizes) if sizes[n] == _BLOCK and n.count(".") == 2]
            if len(small) >= _JOINED_FROM or (
                len(small) > 1 and size > self._max_bytes - sum(sizes.values())
            ):
                for at in range(0, min(len(small), _MOST_JOINED), _JOINED_FROM):
                    self._join(small[at : at + _JOINED_FROM])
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


def _locked(path: Path) -> int | None:
    if sys.platform == "win32":  # An open file cannot be removed there, so two may send it.
        return None
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise
        return None  # The file system has no locks.
    return descriptor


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
