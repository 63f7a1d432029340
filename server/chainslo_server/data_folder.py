"""Where a server keeps its data, and the admin secret that lies there."""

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
    secret = secrets.token_urlsafe(32)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with os.fdopen(os.open(data_dir / _ADMIN_SECRET, flags, 0o600), "w") as file:
        file.write(f"{secret}\n")
    return secret
