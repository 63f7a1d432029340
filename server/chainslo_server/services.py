"""The long-lived parts of a running server, which routes and jobs share."""

from dataclasses import dataclass, field
from pathlib import Path

from chainslo_alerts.pager import Pager
from chainslo_server.config import ConfigFile
from chainslo_server.config.alerting import CurrentPolicy
from chainslo_server.pace import Pace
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
    pace: Pace = field(default_factory=Pace)
    policy: CurrentPolicy = field(init=False)
    pager: Pager = field(init=False)
    """Does nothing unless this process runs the jobs."""

    def __post_init__(self) -> None:
        self.policy = CurrentPolicy(self.config, self.url)
        self.pager = Pager(self.database, self.policy, self.clock, self.data_dir)
