"""The long-lived parts of a running server, which routes and jobs share."""

from dataclasses import dataclass
from pathlib import Path

from chainslo_server.config import ConfigFile
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.database import Database


@dataclass
class Services:
    database: Database
    config: ConfigFile
    data_dir: Path
    url: str
    """Where this process listens. Links for people prefer the config's `public_url`."""

    clock: Clock = utc_now
