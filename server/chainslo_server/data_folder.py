"""Where a server keeps its data, and the admin secret that lies there."""

import fcntl
import logging
import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger(__name__)

_ADMIN_SECRET = "admin-token"
_OURS = {_ADMIN_SECRET, "receiver-key", "unsaved-alerts.json", "unsaved-alerts.draft"}
_ENGINE_LOCK = "chainslo.lock"
_ENGINE = {_ENGINE_LOCK, "clickhouse", "clickhouse.xml", "clickhouse.d"}
_SHARED = stat.S_IRWXG | stat.S_IRWXO


def default_data_dir() -> Path:
    if chosen := os.environ.get("CHAINSLO_DATA_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "chainslo"


def make_private(data_dir: Path) -> None:
    """Make the folder, or close what is chainslo's in it to other users.

    The folder itself is closed too, unless it is shared, as `/tmp` or a project's folder is.
    """
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = {entry.name for entry in data_dir.iterdir()}
    # Without the lock, something called `clickhouse` is the user's own.
    ours = names & (_OURS | _ENGINE if _ENGINE_LOCK in names else _OURS)
    for name in sorted(ours):
        try:
            _close(data_dir / name)
        except OSError as error:
            _log.warning("Cannot make %s private: %s.", error.filename, error.strerror)
    folder = data_dir.stat()
    shared = names - ours - {"lost+found"} or folder.st_mode & stat.S_ISVTX
    if not shared and folder.st_uid == os.geteuid():
        # Some mounted volumes take no modes. What is in them is private all the same.
        with suppress(OSError):
            data_dir.chmod(stat.S_IMODE(folder.st_mode) & ~_SHARED)


def _close(path: Path) -> None:
    """A folder is closed after its contents, so one that is closed needs no walk."""
    # A server that is running on the folder removes files as it merges them.
    with suppress(FileNotFoundError):
        mode = path.stat().st_mode
        if mode & _SHARED:
            for inner in path.iterdir() if stat.S_ISDIR(mode) else ():
                if not inner.is_symlink():
                    with suppress(PermissionError):
                        _close(inner)
            path.chmod(stat.S_IMODE(mode) & ~_SHARED)


def read_admin_secret(data_dir: Path) -> str | None:
    try:
        return (data_dir / _ADMIN_SECRET).read_text().strip() or None
    except OSError:
        return None


def ensure_admin_secret(data_dir: Path) -> str:
    """Return the folder's secret, first making one that only its owner can read."""
    if secret := read_admin_secret(data_dir):
        return secret
    descriptor = os.open(data_dir / _ADMIN_SECRET, os.O_RDWR | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "r+") as file:
        # Processes of different roles may start together on one folder.
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (secret := file.read().strip()):
            secret = secrets.token_urlsafe(32)
            file.write(f"{secret}\n")
            file.flush()
    return secret
