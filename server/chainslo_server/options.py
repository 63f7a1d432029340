"""How a server is asked to run."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


class CannotStart(Exception):
    """The message says why, and what to change."""


class Role(StrEnum):
    """A share of the work, which a process of its own can do."""

    COLLECTOR = "collector"
    JOBS = "jobs"
    WEB = "web"


ALL_ROLES = frozenset(Role)


@dataclass(frozen=True)
class ServerOptions:
    data_dir: Path
    config: Path | None = None
    clickhouse_url: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 4318
    grpc_port: int = 0
    """0 turns gRPC off."""

    grpc_optional: bool = False
    """Go on without gRPC if its port is taken."""

    roles: frozenset[Role] = ALL_ROLES
    tls_cert: Path | None = None
    tls_key: Path | None = None
    config_is_default: bool = False
    """Nobody named `config`: it lay in the folder that the server was started from."""
