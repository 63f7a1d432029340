"""Where a server keeps its data, and the admin secret that lies there."""

import fcntl
import os
import secrets
from pathlib import Path

_ADMIN_SECRET = "admin-token"


def default_data_dir() -> Path:
    if chosen := os.environ.get("CHAINSLO_DATA_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "chainslo"


def read_admin_secret(data_dir: Path) -> str | None:
    try:
        return (data_dir / _ADMIN_SECRET).read_text().strip() or None
    except OSError:
        return None


def ensure_admin_secret(data_dir: Path) -> str:
    """Return the folder's secret, first making one that only its owner can read."""
    if secret := read_admin_secret(data_dir):
        return secret
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(data_dir / _ADMIN_SECRET, os.O_RDWR | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "r+") as file:
        # Processes of different roles may start together on one folder.
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (secret := file.read().strip()):
            secret = secrets.token_urlsafe(32)
            file.write(f"{secret}\n")
            file.flush()
    return secret
